//! Writes the A2 logs of a tiled vector addition, by playing it through in-order pipes. The tests
//! and the benchmark share it.

use std::collections::{HashMap, VecDeque};
use std::fmt::Write;
use std::path::Path;
use std::{fs, io};

pub const LOAD_TICKS: u64 = 150;
pub const ADD_TICKS: u64 = 200;
pub const STORE_TICKS: u64 = 120;
const QUEUE_DEPTH: usize = 32;

#[derive(Clone, Copy)]
pub struct Kernel {
    pub tiles: u64,
    /// One makes loads and additions take turns; two lets them overlap.
    pub buffers: u64,
}

impl Kernel {
    /// Writes the two logs of `core` into `folder`, and returns their size.
    pub fn write(self, folder: &Path, core: &str) -> io::Result<u64> {
        let mut core_state = Core { now: 2000, ..Core::default() };
        (0..self.tiles).for_each(|tile| self.tile(tile, &mut core_state));
        core_state.work("FLOWCTRL", "END  ".into(), 0);
        fs::create_dir_all(folder)?;
        let mut bytes = 0;
        for (side, kind) in ["instr_popped", "instr"].into_iter().enumerate() {
            core_state.lines.sort_by_key(|(ticks, _)| ticks[side]);
            let mut log = String::new();
            for (ticks, text) in &core_state.lines {
                writeln!(log, "[info] [{:08}] {text}", ticks[side]).map_err(io::Error::other)?;
            }
            bytes += log.len() as u64;
            fs::write(folder.join(format!("{core}.{kind}_log.dump")), log)?;
        }
        Ok(bytes)
    }

    fn tile(self, tile: u64, core: &mut Core) {
        let (slot, offset) = (tile % self.buffers, 0x1132_0000 + tile * 0x2000);
        let (reuses, is_reused) = (tile >= self.buffers, tile + self.buffers < self.tiles);
        core.pc = 0x10d0_d000;
        for register in 1..=8 {
            let operands = format!("XD:X{register}={offset:#x}, XN:X{register}={tile:#x}");
            core.work("SCALAR", format!("ADD_IMM  dtype:S64, {operands}, IMM:0x2000, "), 1);
        }
        let copy =
            |name, way| format!("{name}  {way}, XN:X11={offset:#x}, XM:X15=0x1000010,  id: {tile}");
        core.wait(("VEC", "MTE2", slot), reuses);
        core.work("MTE2", copy("MOV_OUT_TO_UB", "Src:OUT, Dst:UB"), LOAD_TICKS);
        core.work("MTE2", copy("MOV_OUT_TO_UB", "Src:OUT, Dst:UB"), LOAD_TICKS);
        core.set(("MTE2", "VEC", slot), true);
        core.wait(("MTE2", "VEC", slot), true);
        core.wait(("MTE3", "VEC", slot), reuses);
        core.work(
            "VEC",
            format!("VADD  XD:X2=0x4000, XM:X13=0x2000, Dtype:F32, Id:{tile}"),
            ADD_TICKS,
        );
        core.set(("VEC", "MTE2", slot), is_reused);
        core.set(("VEC", "MTE3", slot), true);
        core.wait(("VEC", "MTE3", slot), true);
        core.work("MTE3", copy("MOV_UB_TO_OUT", "Src:UB, Dst:OUT"), STORE_TICKS);
        core.set(("MTE3", "VEC", slot), is_reused);
        core.work("FLOWCTRL", "JUMPC  Target PC:0x10d0d000, cond_flag:1".into(), 0);
    }
}

/// Producer, consumer and slot.
type Flag = (&'static str, &'static str, u64);

#[derive(Default)]
struct Core {
    now: u64,
    pc: u64,
    /// The ends of each pipe's latest instructions.
    queues: HashMap<&'static str, VecDeque<u64>>,
    raised: HashMap<Flag, u64>,
    lines: Vec<([u64; 2], String)>,
}

impl Core {
    /// Issues an instruction. `timing` gives its start and end from the tick of issue and the
    /// tick at which the pipe is free.
    fn issue(
        &mut self,
        pipe: &'static str,
        text: String,
        timing: impl Fn(u64, u64) -> [u64; 2],
    ) -> u64 {
        let queue = self.queues.entry(pipe).or_default();
        let room = if queue.len() == QUEUE_DEPTH { queue.pop_front() } else { None };
        self.now = room.unwrap_or(0).max(self.now + 1);
        let ticks = timing(self.now, self.now.max(queue.back().copied().unwrap_or(0)));
        queue.push_back(ticks[1]);
        self.lines
            .push((ticks, format!("(PC: {:#x}) {pipe:<8} : (Binary: 0x40a01000) {text}", self.pc)));
        self.pc += 4;
        ticks[1]
    }

    fn work(&mut self, pipe: &'static str, text: String, ticks: u64) {
        self.issue(pipe, text, |_, free| [free, free + ticks]);
    }

    fn set(&mut self, flag: Flag, taken: bool) {
        if let Some(end) = self.flag("SET_FLAG", flag.0, flag, taken.then_some(0)) {
            self.raised.insert(flag, end);
        }
    }

    fn wait(&mut self, flag: Flag, taken: bool) {
        self.flag("WAIT_FLAG", flag.1, flag, taken.then(|| self.raised[&flag]));
    }

    /// With no tick to be `ready` at, the instruction is branched over.
    fn flag(
        &mut self,
        name: &str,
        pipe: &'static str,
        flag: Flag,
        ready: Option<u64>,
    ) -> Option<u64> {
        let Some(ready) = ready else {
            self.pc += 4;
            return None;
        };
        let text =
            format!("{name}  PIPE:{}, TRIGGER PIPE:{}, FLAG ID:{}, ", flag.0, flag.1, flag.2);
        Some(self.issue(pipe, text, |now, free| [now, free.max(ready) + 1]))
    }
}
