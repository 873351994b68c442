//! Kernel tables of a constructed chip, with cycle counters by the profiler's own formulas.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::advisor_support::put;

const PIPES: [&str; 7] =
    ["aic_mac", "aic_scalar", "aic_mte2", "aiv_vec", "aiv_scalar", "aiv_mte2", "aiv_mte3"];

#[derive(Clone)]
pub struct Call {
    pub name: &'static str,
    pub micros: f64,
    pub blocks: u32,
    /// Each tensor as `shape`, `shape type` or `shape type format`, with `;` between tensors and
    /// `>` before the outputs. The defaults are FLOAT16 and ND.
    pub tensors: &'static str,
    /// It runs on the kind of core of the first.
    pub pipes: &'static [(&'static str, f64)],
}

impl Call {
    pub fn cube(name: &'static str, micros: f64, tensors: &'static str) -> Self {
        Self { name, micros, blocks: 24, tensors, pipes: &[("aic_mac", 0.9), ("aic_mte2", 0.8)] }
    }

    pub fn vector(name: &'static str, micros: f64, tensors: &'static str) -> Self {
        Self { name, micros, blocks: 48, tensors, pipes: &[("aiv_mte2", 0.9), ("aiv_vec", 0.2)] }
    }

    pub fn scaled(&self, factor: f64) -> Self {
        Self { micros: self.micros * factor, ..self.clone() }
    }

    fn cells(&self, cubes: u32, megahertz: f64) -> String {
        let on_cube = self.pipes[0].0.starts_with("aic");
        let side = |tensors: &str| {
            let part = |at: usize, default: &str| {
                let of = |tensor: &str| tensor.split(' ').nth(at).unwrap_or(default).to_owned();
                Vec::from_iter(tensors.split(';').map(of)).join(";")
            };
            match tensors {
                "" => "N/A,N/A,N/A".to_owned(),
                _ => {
                    format!("\"\"\"{}\"\"\",{},{}", part(0, ""), part(1, "FLOAT16"), part(2, "ND"))
                }
            }
        };
        let (inputs, outputs) = self.tensors.split_once('>').unwrap_or((self.tensors, ""));
        let waves = self.blocks.div_ceil(if on_cube { cubes } else { 2 * cubes });
        let cycles = (self.micros * megahertz * f64::from(self.blocks) / f64::from(waves)).round();
        let utilisation = 100.0 * cycles / (megahertz * f64::from(cubes) * self.micros);
        let (core, counters) = match on_cube {
            true => ("AI_CORE", format!("{},{cycles},0,0,{utilisation:.3}", self.micros)),
            false => ("AI_VECTOR_CORE", format!("0,0,{},{cycles},0", self.micros)),
        };
        let ratio =
            |pipe| self.pipes.iter().find(|it| it.0 == pipe).map_or(0.0, |it| it.1).to_string();
        let (Self { name, micros, blocks, .. }, ratios) = (self, PIPES.map(ratio).join(","));
        format!(
            "{name},{name},{core},{micros:.3},{blocks},{},{},{counters},{ratios}",
            side(inputs),
            side(outputs)
        )
    }
}

pub struct Table {
    _folder: TempDir,
    path: PathBuf,
}

impl Table {
    /// On 24 cube cores at 1800 MHz.
    pub fn of(calls: impl IntoIterator<Item = Call>) -> Self {
        Self::on_chip(24, 1800.0, calls)
    }

    pub fn on_chip(cubes: u32, megahertz: f64, calls: impl IntoIterator<Item = Call>) -> Self {
        let mut text = format!(
            "Start Time(us),Name,Type,Accelerator Core,Duration(us),Block Dim,Input Shapes,Input Data Types,\
             Input Formats,Output Shapes,Output Data Types,Output Formats,aicore_time(us),aic_total_cycles,\
             aiv_time(us),aiv_total_cycles,cube_utilization(%),{}_ratio\n",
            PIPES.join("_ratio,")
        );
        let mut start = 1000.0;
        for call in calls {
            text += &format!("{start:.3},{}\n", call.cells(cubes, megahertz));
            start += call.micros + 1.0;
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kernel_details.csv");
        put(&path, text);
        Self { _folder: folder, path }
    }

    /// Renames the columns that hold `word`, so that no reader knows them.
    pub fn without(self, word: &str) -> Self {
        crate::advisor_support::edit(&self.path, |text| text.replace(word, "-note"));
        self
    }
}

impl std::ops::Deref for Table {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}
