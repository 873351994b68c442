//! Picks the devices to export.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::base::error::usage_error;
use crate::base::text::text;
use crate::read::sources::Sources;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Devices {
    /// The only one that there is.
    Sole,
    One(u32),
    All,
}

/// Checks a choice against the devices that the captures have.
pub fn choose(wanted: Devices, captures: &[&Sources], project: &Path) -> Result<BTreeSet<u32>> {
    let ids: BTreeSet<u32> = captures.iter().flat_map(|it| &it.devices).copied().collect();
    let listed = ids.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
    let project = project.display();
    match wanted {
        Devices::One(id) if ids.contains(&id) => Ok([id].into()),
        Devices::One(id) => Err(usage_error(
            text!("{project} has no data of device {id}", "{project} 中没有设备 {id} 的数据"),
            text!(
                "pass one of these to --deviceid: {listed}, all",
                "--deviceid 可选：{listed}, all"
            ),
        )),
        Devices::Sole if ids.len() > 1 => Err(usage_error(
            text!(
                "{project} has data of several devices: {listed}",
                "{project} 中有多个设备的数据：{listed}"
            ),
            text!(
                "pass one of them to --deviceid, or --deviceid all",
                "请用 --deviceid 指定其中一个，或使用 --deviceid all"
            ),
        )),
        Devices::Sole | Devices::All => Ok(ids),
    }
}

/// Two captures of one device would be written to one file, and must never be added up.
pub fn ensure_distinct(chosen: &BTreeSet<u32>, captures: &[&Sources]) -> Result<()> {
    for &device in chosen {
        let of_device = captures.iter().filter(|it| it.devices.contains(&device));
        let paths: BTreeSet<String> =
            of_device.map(|it| format!("\n  {}", it.path().display())).collect();
        if paths.len() > 1 {
            let paths = String::from_iter(paths);
            let cause = text!(
                "several captures have device {device}:{paths}",
                "有多份采集都包含设备 {device}：{paths}"
            );
            return Err(usage_error(
                cause,
                text!("pass one of these paths to --project", "请用 --project 指定其中一个路径"),
            ));
        }
    }
    Ok(())
}
