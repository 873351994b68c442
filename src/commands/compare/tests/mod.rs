//! Each test builds two jobs, writes their files and compares them.

mod gate;
mod properties;

use tempfile::TempDir;

use super::side::Side;
use super::{Comparison, Figure, Limit, LimitStatus, Snapshot};
use crate::config::Config;
use crate::digest::{Inputs, Settings};
use crate::read::Source;
use crate::synthetic::{Job, Kernel};

/// All the job's files, or only its kernel table.
fn read(job: &Job, with_host: bool) -> Vec<Snapshot> {
    let folder = TempDir::new().unwrap();
    match with_host {
        true => job.write(folder.path()),
        false => {
            std::fs::write(folder.path().join("kernel_details.csv"), job.kernel_table()).unwrap()
        }
    }
    let config = Config::load(None).unwrap();
    let settings = Settings { config: &config, source: Source::Auto, steps: Default::default() };
    Side::open(folder.path(), Inputs::find(folder.path()).unwrap(), settings).unwrap().snapshots
}

/// With one limit, of 5%.
fn limited(what: Figure, base: &[Snapshot], new: &[Snapshot]) -> Comparison {
    let mut comparison = Comparison::new([base, new], [&[], &[]]);
    comparison.limits = vec![Limit { what, share: 0.05 }.check(&comparison, [base, new])];
    comparison
}

fn passes(comparison: &Comparison) -> bool {
    comparison.limits[0].status == LimitStatus::Passed
}

/// An embedding, layers of 1 ms, and a head.
fn model(attention: &str, layers: usize) -> Vec<Kernel> {
    let layer = [
        Kernel::vector("RmsNorm", 100.0),
        Kernel::cube(attention, 500.0),
        Kernel::cube("MatMul", 300.0),
        Kernel::vector("Add", 100.0),
    ];
    let layers = layer.iter().cycle().take(4 * layers).cloned();
    [Kernel::vector("Gather", 50.0)]
        .into_iter()
        .chain(layers)
        .chain([Kernel::cube("LmHead", 200.0)])
        .collect()
}

fn launch(job: &mut Job, kernels: &[Kernel]) {
    kernels.iter().for_each(|kernel| _ = job.run("aten::op", kernel));
}

fn scaled(kernels: &[Kernel], factor: f64) -> Vec<Kernel> {
    kernels
        .iter()
        .map(|kernel| Kernel { time: (kernel.time * factor).round(), ..kernel.clone() })
        .collect()
}
