//! The pages and the advisor's workbook, as a browser and a spreadsheet program see them.

mod browser;
mod chinese;
mod figures;
mod firefox;
mod flame;
mod input;
mod pages;
mod ranks;
mod size;
mod timeline;
mod workbook;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use crate::advisor_support::contents;
use crate::support::{Run, msprof_analyze};
use crate::synthetic::{Job, Kernel};

const HOSTILE_NAMES: [&str; 4] = ["</script><b>x", "=1+1", "Cast<half>", "x\"><img src=x> & <!--"];

/// The files that a command wrote, and its `--json`.
struct Written {
    folder: TempDir,
    json: Value,
}

impl Written {
    #[track_caller]
    fn by(words: &[&str], input: &Path, flags: &[&dyn AsRef<OsStr>]) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), msprof_analyze());
        command.args(words).arg(input).args(flags).arg("--json").arg("-o").arg(folder.path());
        Self { json: Run::of(&mut command).json(), folder }
    }

    #[track_caller]
    fn advised(input: &Path) -> Self {
        Self::by(&["advisor", "all", "-d"], input, &[])
    }

    #[track_caller]
    fn of(job: &Job) -> Self {
        Self::advised(saved(job).path())
    }

    fn file(&self, extension: &str) -> PathBuf {
        let mut names = contents(self.folder.path()).into_keys();
        self.folder.path().join(names.find(|name| name.extension().unwrap() == extension).unwrap())
    }

    fn page(&self) -> PathBuf {
        self.file("html")
    }

    fn html(&self) -> String {
        std::fs::read_to_string(self.page()).unwrap()
    }
}

fn saved(job: &Job) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    job.write(folder.path());
    folder
}

/// Each name is an operator, a source line, a kernel that keeps no pipe busy, and a shape.
fn job_named(names: &[impl AsRef<str>], time: f64) -> Job {
    Job::steps(2, |job, _| {
        for name in names.iter().map(AsRef::as_ref) {
            let kernel = Kernel { name: name.into(), ..Kernel::vector(name, time) };
            job.at(&format!("{name}.py(1): {name}"));
            job.run(&format!("my::{name}"), &kernel.pipes(&[("aiv_vec", 0.2)]));
            job.run("aten::mm", &Kernel::cube(&format!("MatMul{name}"), time));
        }
    })
}

/// The logs of a simulated core that loads a tile and adds to it, `tiles` times over.
fn simulated(tiles: u64) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (kind, lag) in [("instr_popped", 0), ("instr", 1)] {
        let line = |tile: u64, start: u64, length: u64, pc: u32, operation: &str| {
            let tick = 100 + 400 * tile + start + lag * length;
            format!("[info] [{tick:08}] (PC: {pc:#x}) {operation}\n")
        };
        let tile = |tile| {
            line(
                tile,
                0,
                300,
                0x1000,
                "MTE2 : (Binary: 0x00000000) MOV_OUT_TO_UB  Src:OUT, Dst:UB,",
            ) + &line(tile, 300, 100, 0x1004, "VEC : (Binary: 0x00000000) VADD  Dtype:F32")
        };
        let log: String = (0..tiles).map(tile).collect();
        std::fs::write(folder.path().join(format!("core0.veccore0.{kind}_log.dump")), log).unwrap();
    }
    folder
}
