//! The tables that `msprof op` writes for each kernel that it runs on a device.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};

use super::csv::{CsvFile, Rejected};
use super::discover::as_warning;
use super::input::{InputFile, plain_name};
use crate::base::error::file_error;
use crate::base::text::{Text, counted, shell_word, text};
use crate::base::time::Nanos;
use crate::model::{Counters, Warning};

const BASIC: &str = "OpBasicInfo";
/// Those that have a row for each core, and that the judgement uses.
const OF_CORES: [&str; 4] = ["PipeUtilization", "Memory", "L2Cache", "ResourceConflictRatio"];
const FURTHER: [&str; 3] = ["ArithmeticUtilization", "MemoryL0", "MemoryUB"];

/// One `OPPROF_*` folder, or a folder to which someone copied one launch's tables.
pub struct Run {
    pub path: PathBuf,
    pub launches: Vec<Launch>,
    /// The names of the tables that it has.
    pub tables: BTreeSet<&'static str>,
    pub warnings: Vec<Warning>,
}

#[derive(Default)]
pub struct Launch {
    pub name: String,
    /// `cube`, `vector` or `mix`.
    pub kind: String,
    pub time: Nanos,
    pub blocks: u32,
    /// The current and the rated clock.
    pub megahertz: [Option<f64>; 2],
    /// By block and by its core, such as `vector0`. A chip with one kind of core has one entry.
    pub cores: BTreeMap<(Option<i64>, String), CoreCounters>,
}

/// By column, as [`Counters::canonical`] spells it. Times are in µs and sizes in bytes.
pub type CoreCounters = BTreeMap<String, f64>;

/// Where a run has several launches, a time follows the table's name.
fn name_of(path: &Path) -> Option<&'static str> {
    let name = plain_name(path);
    let stem = name.strip_suffix(".csv")?;
    let (stem, time) = stem.split_once('_').unwrap_or((stem, ""));
    let mut tables = [BASIC].into_iter().chain(OF_CORES).chain(FURTHER);
    let table = tables.find(|table| table.eq_ignore_ascii_case(stem));
    table.filter(|_| time.bytes().all(|byte| byte.is_ascii_digit()))
}

/// `Memory.csv` may be anyone's, so it counts only beside a table with a more telling name.
pub fn is_table(path: &Path) -> bool {
    let is_telling = |path: &Path| name_of(path).is_some_and(|table| table != "Memory");
    let has_company = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        // A folder inside an archive cannot be listed.
        let Ok(entries) = folder.unwrap_or(Path::new(".")).read_dir() else { return true };
        entries.flatten().any(|entry| is_telling(&entry.path()))
    };
    name_of(path).is_some() && (is_telling(path) || has_company())
}

pub fn is_for_kernels(path: &Path) -> Error {
    let word = shell_word(path);
    file_error(
        path,
        text!(
            "this is what `msprof op` measured on a device: counters of single kernels, without a timeline",
            "这是 `msprof op` 上板采集的结果：只有单个 kernel 的计数器，没有时间线"
        ),
        text!(
            "run `msprof-analyze kernels -d {word}`",
            "请运行 `msprof-analyze kernels -d {word}`"
        ),
    )
}

/// In the order of their paths. A launch that cannot be read becomes a warning.
pub fn runs(files: &[InputFile]) -> Vec<Run> {
    let mut launches: BTreeMap<_, BTreeMap<&'static str, &InputFile>> = BTreeMap::new();
    for file in files {
        let (Some(table), Some(folder)) = (name_of(&file.path), file.path.parent()) else {
            continue;
        };
        // A kernel's launches are in folders that are numbered from 0.
        let number = folder.file_name().and_then(|it| it.to_str()?.parse::<u32>().ok());
        let place =
            (if number.is_some() { folder.parent() } else { None }.unwrap_or(folder), number);
        launches.entry((place, folder)).or_default().insert(table, file);
    }
    let mut runs: BTreeMap<&Path, Run> = BTreeMap::new();
    for (((kernel, _), folder), tables) in launches {
        let is_run = |it: &&Path| {
            it.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"OPPROF_"))
        };
        let path = folder.ancestors().find(is_run).unwrap_or(kernel);
        let run = runs.entry(path).or_insert_with(|| Run {
            path: path.to_owned(),
            launches: Vec::new(),
            tables: BTreeSet::new(),
            warnings: Vec::new(),
        });
        run.tables.extend(tables.keys());
        match launch(folder, &tables, &mut run.warnings) {
            Ok(launch) => run.launches.push(launch),
            Err(error) => run.warnings.push(as_warning(folder, &error)),
        }
    }
    runs.into_values().collect()
}

impl Run {
    /// Names the tables that it lacks, and how to get them.
    pub fn missing(&self) -> Option<Text> {
        let absent = Vec::from_iter(OF_CORES.into_iter().filter(|it| !self.tables.contains(it)));
        let list = Some(absent.join(".csv, ")).filter(|list| !list.is_empty())?;
        Some(text!(
            "For {list}.csv: run `msprof op` with --aic-metrics=Default, and keep all its tables.",
            "{list}.csv：请在 `msprof op` 中使用 --aic-metrics=Default，并保留全部表格。"
        ))
    }
}

fn launch(
    folder: &Path,
    tables: &BTreeMap<&str, &InputFile>,
    warnings: &mut Vec<Warning>,
) -> Result<Launch> {
    let Some(basic) = tables.get(BASIC) else {
        let remedy = text!(
            "copy all the tables that `msprof op` wrote into this folder",
            "请把 `msprof op` 生成的全部表格拷贝到该目录"
        );
        return Err(file_error(
            folder,
            text!(
                "it has no OpBasicInfo.csv, which names the kernel",
                "缺少记录 kernel 名称的 OpBasicInfo.csv"
            ),
            remedy,
        ));
    };
    let mut launch = read_basic(basic, warnings)?;
    for file in OF_CORES.iter().filter_map(|table| tables.get(table)) {
        match read_cores(file, &mut launch) {
            Ok(losses) => warnings.extend(losses),
            Err(error) => warnings.push(as_warning(&file.path, &error)),
        }
    }
    Ok(launch)
}

fn read_basic(file: &InputFile, warnings: &mut Vec<Warning>) -> Result<Launch> {
    let csv = CsvFile::open(file, &["Op Name", "Task Duration"])?;
    let [name, kind, time, blocks, current, rated] = [
        "Op Name",
        "Op Type",
        "Task Duration",
        "Block Dim|Block Num",
        "Current Freq",
        "Rated Freq",
    ]
    .map(|aliases| csv.header.find(aliases));
    let mut launches = Vec::new();
    warnings.extend(csv.for_each_row(|row| {
        let clock = |column| row.integer(column).filter(|&it| it > 0).map(|it| it as f64);
        launches.push(Launch {
            name: Some(row.text(name).into_owned())
                .filter(|it| !it.is_empty())
                .ok_or(Rejected::Lacks("Op Name"))?,
            kind: row.text(kind).to_lowercase(),
            time: row.duration(time)?.ok_or(Rejected::Lacks("Task Duration"))?,
            blocks: row.id(blocks).unwrap_or(0),
            megahertz: [current, rated].map(clock),
            cores: BTreeMap::new(),
        });
        Ok(())
    })?);
    match <[Launch; 1]>::try_from(launches) {
        Ok([launch]) => Ok(launch),
        Err(all) => {
            let (count, rows) = (all.len(), counted(all.len(), "usable row"));
            Err(file_error(
                &file.path,
                text!(
                    "it has {rows}, where `msprof op` writes one",
                    "其中有 {count} 行可用数据，而 `msprof op` 只会写一行"
                ),
                text!(
                    "pass the original folder, which has the tables of each launch apart",
                    "请指定原始目录，其中每次下发的表格是分开存放的"
                ),
            ))
        }
    }
}

fn read_cores(file: &InputFile, launch: &mut Launch) -> Result<Vec<Warning>> {
    let csv = CsvFile::open(file, &["aic_time|aiv_time"])?;
    let (block, core) = (csv.header.find("block_id"), csv.header.find("sub_block_id"));
    let counter = |(title, plain)| {
        let name = Counters::canonical(title);
        let is_counter = name.starts_with("aic_") || name.starts_with("aiv_");
        // Looking a column up by its name applies its unit.
        let column = csv.header.find(&name).unwrap_or(plain);
        (is_counter || name.ends_with("_datas") || name.ends_with("_rate"))
            .then_some((name, column))
    };
    let columns = Vec::from_iter(csv.header.columns().filter_map(counter));
    let mut seen = BTreeSet::new();
    let mut losses = csv.for_each_row(|row| {
        let mut values = Vec::new();
        for (name, column) in columns.iter().filter(|it| !row.bytes(Some(it.1)).is_empty()) {
            let value = row.number(Some(*column))?.filter(|it| it.is_finite());
            // A rate over no time is no number, and no damage.
            let is_rate = name.contains("_bw") || name.ends_with("_rate");
            match value {
                Some(value) => values.push((name.clone(), value)),
                None if is_rate => {}
                None => return Err(Rejected::Lacks("counter")),
            }
        }
        let id =
            block.map(|_| row.integer(block).ok_or(Rejected::Lacks("block_id"))).transpose()?;
        let name = row.text(core).to_lowercase();
        let kind = name.trim_end_matches(|c: char| c.is_ascii_digit());
        let is_named = ["cube", "vector"].contains(&kind) || id.is_none();
        if !is_named || !seen.insert((id, name.clone())) {
            return Err(Rejected::Lacks("sub_block_id"));
        }
        let counters = launch.cores.entry((id, name)).or_default();
        values.into_iter().for_each(|(name, value)| _ = counters.entry(name).or_insert(value));
        Ok(())
    })?;
    if seen.is_empty() && losses.is_empty() {
        losses.push(Warning::damage(&file.path, text!("it has no rows", "没有数据行")));
    }
    Ok(losses)
}
