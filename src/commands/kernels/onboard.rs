//! From the counters of each core, as `msprof op` gives them, to the figures of a kernel.

use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;

use super::row::{Calls, Identity};
use super::side::{Gathered, run_label};
use crate::analysis::{Board, Measured, Peak, Pipe, Pipes, Workload, warm_up_calls};
use crate::base::error::file_error;
use crate::base::stats::round_to;
use crate::base::text::text;
use crate::config::Config;
use crate::model::Core;
use crate::read::InputFile;
use crate::read::onboard::{self, CoreCounters, Launch};

/// The prefixes of the cube cores' columns and of the vector cores'.
const UNITS: [&str; 2] = ["aic", "aiv"];

pub fn gather(all: &mut Gathered, path: &Path, files: &[InputFile], config: &Config) -> Result<()> {
    let runs = onboard::runs(files);
    for run in &runs {
        let mut by_kernel: IndexMap<_, Vec<&Launch>> = IndexMap::new();
        run.launches
            .iter()
            .for_each(|it| by_kernel.entry((&it.name, it.blocks)).or_default().push(it));
        for ((name, blocks), mut launches) in by_kernel {
            let mut times = Vec::from_iter(launches.iter().map(|launch| launch.time));
            let warm_up = warm_up_calls(&times);
            times.drain(..warm_up);
            launches[warm_up..].sort_by_key(|launch| launch.time);
            let typical = launches[warm_up + times.len() / 2];
            let (measured, peak) =
                (measure(typical), Peak::configured(&config.chip, typical.megahertz[1]));
            let id = Identity {
                name: name.clone(),
                blocks: Some(blocks).filter(|&blocks| blocks > 0),
                capture: (runs.len() > 1).then(|| run_label(&run.path, path)),
                ..Identity::default()
            };
            let (roof, cores) = (peak.roof(None, None), peak.cores(measured.core));
            all.missing.extend(cores.is_none().then(|| text!(
                "`msprof op` does not record how many cores the chip has. To see whether the blocks fill them, set [chip] cube_cores and vector_cores in --config.",
                "`msprof op` 不记录芯片的核数。要判断 block 是否用满所有核，请在 --config 中设置 [chip] 的 cube_cores 和 vector_cores。"
            )));
            all.add(
                id,
                Calls { times, warm_up, measured, roof, cores, operator: None, source: None },
            );
            all.peak.get_or_insert(peak);
        }
        all.missing.extend(run.missing());
        all.warnings.extend(run.warnings.iter().cloned());
    }
    match all.warnings.iter().find(|warning| warning.damage).filter(|_| all.peak.is_none()) {
        Some(it) => Err(file_error(
            Path::new(&it.file),
            it.message.clone(),
            text!(
                "no other launch is usable; copy the folder again, or run `msprof op` again",
                "其他几次下发的数据也不可用；请重新拷贝该目录，或重新运行 `msprof op`"
            ),
        )),
        None => Ok(()),
    }
}

fn measure(launch: &Launch) -> Measured {
    let cores = Cores(launch);
    let [cube, vector] = UNITS.map(|unit| {
        Pipe::ALL.map(|pipe| {
            let column = if pipe == Pipe::Mac { "cube_ratio" } else { pipe.column() };
            cores.mean(unit, column).unwrap_or(0.0)
        })
    });
    let longest = UNITS.iter().flat_map(|unit| cores.times(unit)).map(|(_, time)| time);
    let active = longest.fold(0.0, f64::max) / launch.time.micros();
    // The other tables repeat the ratios of the pipes that move data, and only those.
    let has_pipes = UNITS.iter().any(|unit| cores.mean(unit, "scalar_ratio").is_some());
    Measured {
        time: launch.time,
        core: match launch.kind.as_str() {
            "vector" => Core::Vector,
            "mix" => Core::MixedCube,
            _ => Core::Cube,
        },
        blocks: launch.blocks,
        workload: Workload::of(&launch.name),
        work: None,
        pipes: Pipes::new(cube, vector, active).filter(|_| has_pipes),
        board: Some(board(cores)),
    }
}

fn board(cores: Cores) -> Board {
    let sum = |is_wanted: &dyn Fn(&str) -> bool| {
        let values = cores.all().flatten().filter(|(name, _)| is_wanted(name));
        values.map(|(_, &value)| value).reduce(|sum, value| sum + value)
    };
    let of_all = |name: &str| {
        cores
            .all()
            .map(|it| it.get(name))
            .sum::<Option<f64>>()
            .filter(|_| !cores.0.cores.is_empty())
    };
    let read_bytes = of_all("read_main_memory_datas");
    let reads = |word: &str| {
        sum(&|name| name.contains("_read_") && name.contains(word) && !name.ends_with("_rate"))
    };
    let over =
        |part: Option<f64>, whole: Option<f64>| Some(part? / whole?).filter(|it| it.is_finite());
    let hits = over(reads("_hit"), reads("_hit").zip(reads("_miss")).map(|(hit, miss)| hit + miss));
    let slowest = UNITS.into_iter().filter_map(|unit| cores.slowest(unit));
    let slowest = slowest.max_by(|a, b| a.time.total_cmp(&b.time));
    let usage = cores.all().flatten().filter(|(name, _)| name.ends_with("bw_usage_rate"));
    // The 950 has no total.
    let conflicts = ["vec_total_cflt_ratio", "vec_ldu_cflt_ratio", "vec_stu_cflt_ratio"];
    let conflicts = conflicts.iter().flat_map(|column| UNITS.map(|unit| cores.mean(unit, column)));
    let [current, rated] = cores.0.megahertz;
    let rounded = |value: Option<f64>| value.map(|it| round_to(it, 4));
    Board {
        imbalance: rounded(slowest.as_ref().map(|it| it.imbalance)),
        idle_blocks: slowest.as_ref().map(|it| it.idle_blocks),
        slowest_block: slowest.map(|it| it.name),
        read_bytes,
        written_bytes: of_all("write_main_memory_datas"),
        bytes_per_load: over(read_bytes, sum(&|name| name.ends_with("mte2_instructions")))
            .map(f64::round),
        bandwidth_share: rounded(usage.map(|(_, percent)| percent / 100.0).reduce(f64::max)),
        l2_hit_share: rounded(hits.or(cores.mean("aic", "l2_cache_hit_rate").map(|it| it / 100.0))),
        conflict_share: rounded(conflicts.flatten().reduce(f64::max)),
        clock_share: rounded(over(current, rated)),
    }
}

#[derive(Clone, Copy)]
struct Cores<'a>(&'a Launch);

impl<'a> Cores<'a> {
    fn all(self) -> impl Iterator<Item = &'a CoreCounters> {
        self.0.cores.values()
    }

    fn times(self, unit: &str) -> impl Iterator<Item = (&'a (Option<i64>, String), f64)> + use<'a> {
        let column = format!("{unit}_time");
        self.0.cores.iter().filter_map(move |(id, counters)| Some((id, *counters.get(&column)?)))
    }

    /// Each core weighs by its time, so that one without work does not thin a ratio out.
    fn mean(self, unit: &str, column: &str) -> Option<f64> {
        let [column, time] = [column, "time"].map(|name| format!("{unit}_{name}"));
        let weighed =
            self.all().filter_map(|it| Some((*it.get(&column)?, *it.get(&time).unwrap_or(&1.0))));
        let (sum, weights) =
            weighed.fold((0.0, 0.0), |all, (value, time)| (all.0 + value * time, all.1 + time));
        (weights > 0.0).then(|| sum / weights)
    }

    /// `None` unless several cores of this kind ran.
    fn slowest(self, unit: &str) -> Option<Slowest> {
        let times = Vec::from_iter(self.times(unit));
        let &((block, core), time) = times.iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let mean = times.iter().map(|(_, time)| time).sum::<f64>() / times.len() as f64;
        let of_blocks = times.chunk_by(|a, b| a.0.0 == b.0.0);
        let idle_blocks =
            of_blocks.filter(|cores| cores.iter().all(|it| it.1 < time / 10.0)).count();
        let name = format!("{} ({core})", (*block)?);
        (times.len() > 1 && mean > 0.0).then(|| Slowest {
            name,
            time,
            imbalance: time / mean,
            idle_blocks,
        })
    }
}

struct Slowest {
    name: String,
    time: f64,
    /// Its time over the mean.
    imbalance: f64,
    idle_blocks: usize,
}
