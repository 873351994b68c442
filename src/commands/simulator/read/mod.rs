//! Readers. Each keeps what it can and says what it dropped; only unusable input is an error.

mod core_logs;
mod dump;
mod line;
pub mod locate;
mod marks;
mod pairing;
pub mod totals;
mod trace;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Error, Result};

use self::locate::Input;
use super::model::{CoreKind, CoreName, Run, Warnings};
use super::soc::{Clock, DEFAULT_MHZ, Soc};
use crate::base::error::file_error;
use crate::base::text::{Text, text};

pub use self::dump::read as dump;

/// Settings that the files do not record, and which cores to read.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub soc: Option<Soc>,
    pub clock_mhz: Option<f64>,
    /// Empty for all cores.
    pub cores: Vec<CoreFilter>,
    pub kernel_object: Option<std::path::PathBuf>,
    pub library_prefixes: Vec<String>,
}

pub enum Loaded {
    Timeline(Run),
    Totals(totals::Totals),
}

pub fn load(input: &Input, options: &Options) -> Result<Loaded> {
    Ok(match input {
        Input::Dump(found) => Loaded::Timeline(dump(found, options)?),
        Input::Trace(path) => Loaded::Timeline(trace::read(path, options)?),
        Input::Csv { folder, files } => Loaded::Totals(totals::read(folder, files, options)?),
    })
}

impl Options {
    /// The clock that the user gave, by its rate or by the name of a known SoC.
    fn given_clock(&self) -> Option<Clock> {
        let of_soc = self.soc.as_ref().filter(|soc| soc.family.is_some()).map(|soc| soc.mhz);
        self.clock_mhz.or(of_soc).map(|mhz| Clock { mhz, assumed: false })
    }

    /// The given clock, or else that of the SoC that the input looks like, with a warning.
    fn clock(&self, likely: &Soc, path: &Path, warnings: &mut Warnings) -> Clock {
        self.given_clock().unwrap_or_else(|| {
            let mhz = if self.soc.is_some() { DEFAULT_MHZ } else { likely.mhz };
            let message = match &self.soc {
                Some(Soc { name, .. }) => text!(
                    "{name} is not a known SoC, so times assume {mhz} MHz; pass --clock-mhz",
                    "无法识别芯片型号 {name}，时间按 {mhz} MHz 换算；可用 --clock-mhz 指定主频"
                ),
                None => text!(
                    "the SoC is not recorded, so times assume {mhz} MHz; pass --soc-version",
                    "数据未记录芯片型号，时间按 {mhz} MHz 换算；可用 --soc-version 指定"
                ),
            };
            warnings.note(path, message);
            Clock { mhz, assumed: true }
        })
    }

    /// Keeps the wanted cores, in byte order of their names.
    fn select<T>(&self, cores: &mut Vec<T>, name: fn(&T) -> CoreName, path: &Path) -> Result<()> {
        cores.sort_by_cached_key(|core| name(core).to_string());
        let present: Vec<String> = cores.iter().map(|core| name(core).to_string()).collect();
        if !self.cores.is_empty() {
            cores.retain(|core| self.cores.iter().any(|filter| filter.admits(name(core))));
        }
        if cores.is_empty() {
            let present = present.join(", ");
            let remedy = text!("choose among {present}", "可选：{present}");
            return Err(file_error(
                path,
                text!("no core matches --core-id", "没有与 --core-id 匹配的核"),
                remedy,
            ));
        }
        Ok(())
    }
}

/// A core by number, which takes all its sub-cores, or one sub-core by name.
#[derive(Clone, Copy, Debug)]
pub struct CoreFilter(pub CoreName);

impl CoreFilter {
    fn admits(self, name: CoreName) -> bool {
        self.0 == name || (self.0.kind == CoreKind::Whole && self.0.number == name.number)
    }
}

impl FromStr for CoreFilter {
    type Err = Text;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = CoreName::parse(text).or_else(|| CoreName::parse(&format!("core{text}")));
        name.map(Self).ok_or(text!(
            "expected a number or a name such as core3.veccore1",
            "应为核的编号，或 core3.veccore1 这样的名称"
        ))
    }
}

pub(super) fn unreadable(path: &Path, cause: impl fmt::Display) -> Error {
    file_error(
        path,
        text!("cannot read: {cause}", "无法读取：{cause}"),
        text!("check the path and its permissions", "请检查路径及其权限"),
    )
}
