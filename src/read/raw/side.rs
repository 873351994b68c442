//! The `host` and `device_N` folders of a `PROF_*` capture, and the clocks that they record.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use serde_json::Value;

use crate::base::error::file_error;
use crate::base::text::text;
use crate::base::time::Timestamp;
use crate::read::discover::is_side_folder;
use crate::read::input::{COPY_AGAIN, InputFile};
use crate::read::side_files;

pub struct Side {
    pub path: PathBuf,
    /// `None` for the host.
    pub device: Option<u32>,
    pub files: Vec<InputFile>,
}

/// Turns a counter's ticks into epoch time.
pub struct Clock {
    anchor_ticks: i64,
    anchor: i64,
    megahertz: f64,
}

impl Clock {
    pub fn time(&self, ticks: i64) -> Timestamp {
        let elapsed = ticks.saturating_sub(self.anchor_ticks) as f64 * (1e3 / self.megahertz);
        Timestamp(self.anchor.saturating_add(elapsed.round() as i64))
    }
}

/// The side folder that holds a file, directly or in a folder such as `data` or `sqlite`.
pub fn side_of(path: &Path) -> Option<&Path> {
    let is_side = |folder: &&Path| {
        folder.file_name().and_then(|name| name.to_str()).is_some_and(is_side_folder)
    };
    path.ancestors().skip(1).take(2).find(is_side)
}

pub fn device_of(side: &Path) -> Option<u32> {
    side.file_name()?.to_str()?.strip_prefix("device_")?.parse().ok()
}

impl Side {
    pub fn all<'a>(files: impl Iterator<Item = &'a InputFile>) -> Vec<Self> {
        let mut by_folder: BTreeMap<&Path, Vec<InputFile>> = BTreeMap::new();
        for (folder, file) in files.filter_map(|file| Some((side_of(&file.path)?, file))) {
            by_folder.entry(folder).or_default().push(file.clone());
        }
        let side =
            |(path, files): (&Path, _)| Self { path: path.into(), device: device_of(path), files };
        by_folder.into_iter().map(side).collect()
    }

    /// The files of a subfolder that are not empty.
    pub fn files_in(&self, folder: &str) -> impl Iterator<Item = &InputFile> + use<'_> {
        let folder = self.path.join(folder);
        self.files.iter().filter(move |file| file.size > 0 && file.path.parent() == Some(&folder))
    }

    pub fn json(&self, name: &str) -> Result<Value> {
        side_files::parse(self.file(name)?)
    }

    /// What turns monotonic nanoseconds into epoch time.
    pub fn epoch_offset(&self) -> Result<i64> {
        let start = self.json("start_info")?;
        let field = |key: &str| {
            let value = start[key].as_i64().or_else(|| start[key].as_str()?.parse().ok());
            value.ok_or_else(|| self.lacks("start_info", key))
        };
        let epoch = field("collectionTimeBegin")?.saturating_mul(1000);
        Ok(epoch.saturating_sub(field("clockMonotonicRaw")?))
    }

    pub fn host_clock(&self) -> Result<Clock> {
        let offset = self.epoch_offset()?;
        let Some(megahertz) = self.host_megahertz()? else {
            return Ok(Clock { anchor_ticks: 0, anchor: offset, megahertz: 1e3 });
        };
        let anchor = self.logged("host_start.log", "clock_monotonic_raw")?.saturating_add(offset);
        Ok(Clock { anchor_ticks: self.logged("host_start.log", "cntvct")?, anchor, megahertz })
    }

    pub fn device_clock(&self) -> Result<Clock> {
        let megahertz = frequency(&self.json("info.json")?["DeviceInfo"][0]["hwts_frequency"])
            .ok_or_else(|| self.lacks("info.json", "hwts_frequency"))?;
        let delay_ticks = self.logged("host_start.log", "cntvct_diff").unwrap_or(0) as f64;
        let delay = delay_ticks * 1e3 / self.host_megahertz()?.unwrap_or(1e3);
        let anchor = (self.logged("host_start.log", "clock_monotonic_raw")?)
            .saturating_add(delay.round() as i64)
            .saturating_add(self.epoch_offset()?);
        Ok(Clock { anchor_ticks: self.logged("dev_start.log", "cntvct")?, anchor, megahertz })
    }

    /// `None` if the host's ticks are monotonic nanoseconds already.
    fn host_megahertz(&self) -> Result<Option<f64>> {
        Ok(frequency(&self.json("info.json")?["CPU"][0]["Frequency"]))
    }

    /// The value of a `key: value` line.
    fn logged(&self, name: &str, key: &str) -> Result<i64> {
        let text = self.file(name)?.read_text()?;
        let value = |line: &str| line.strip_prefix(key)?.strip_prefix(':')?.trim().parse().ok();
        text.lines().find_map(value).ok_or_else(|| self.lacks(name, key))
    }

    /// A device's files have its number as an extra ending.
    fn file(&self, name: &str) -> Result<&InputFile> {
        let numbered = format!("{name}.{}", self.device.unwrap_or_default());
        let names = [name, &numbered].map(|name| self.path.join(name));
        let found = self.files.iter().find(|file| names.contains(&file.path));
        found.ok_or_else(|| {
            file_error(&self.path, text!("it has no {name}", "缺少 {name}"), COPY_AGAIN)
        })
    }

    fn lacks(&self, name: &str, key: &str) -> Error {
        file_error(
            &self.path,
            text!("its {name} has no valid {key}", "{name} 中缺少有效的 {key}"),
            COPY_AGAIN,
        )
    }
}

fn frequency(value: &Value) -> Option<f64> {
    let megahertz = value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())?;
    (megahertz.is_finite() && megahertz > 0.0).then_some(megahertz)
}
