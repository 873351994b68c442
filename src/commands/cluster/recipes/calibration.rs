//! `calibrate_npu_gpu`: each module's kernel time on the NPU beside that on a GPU.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;

use super::RecipeOutput;
use super::modules::{self, MODULE, NEED, PARENT};
use super::placement::{Basis, Placement, join};
use super::profiles::{Profiles, Rank};
use crate::analysis::Analysis;
use crate::base::error::{file_error, usage_error};
use crate::base::stats::{ratio, round_to};
use crate::base::table::{Cell, Table, row};
use crate::base::text::{Phrase, Text, ranges, text};
use crate::base::time::Nanos;
use crate::commands::cluster::Export;
use crate::commands::cluster::preview::{Column, Preview, RANK, Unit, signed};
use crate::digest::Inputs;
use crate::model::{Profile, Warning};
use crate::read::{InputFile, nsight, unreadable};

/// NVTX has no domain for modules. A range is one if it has such a word, or if the NPU has it too.
const MODULE_WORDS: [&str; 7] =
    ["Qwen", "Attention", "Linear", "RMSNorm", "Embedding", "Sampler", "Logits"];
const SIDE_HEADERS: [&str; 6] = [
    "Op Name",
    "Op Count",
    "Kernel List",
    "Total Kernel Duration(us)",
    "Total Kernel Duration(%)",
    "Avg Kernel Duration(us)",
];
const SHOWN: [Column; 7] = [
    Column("module", Unit::Plain, MODULE),
    Column("rank", Unit::Plain, RANK),
    Column("npu", Unit::Us, Phrase("NPU", "NPU")),
    Column("gpu", Unit::Us, Phrase("GPU", "GPU")),
    Column("change", Unit::Change, Phrase("difference", "差值")),
    Column("ratio", Unit::Plain, Phrase("ratio", "比值")),
    Column("parent", Unit::Plain, PARENT),
];

/// The parent, the module and the operator.
type Key = (String, String, String);
type Side = BTreeMap<Key, Operator>;
/// By each basis that a rank has.
type Sides = BTreeMap<Basis, Side>;

#[derive(Default)]
struct Operator {
    count: usize,
    kernels: Vec<String>,
    time: Nanos,
}

/// One module's operators on both sides, the longest first.
#[derive(Default)]
struct Module<'a> {
    npu: Vec<(&'a Key, &'a Operator)>,
    gpu: Vec<(&'a Key, &'a Operator)>,
    is_fuzzy: bool,
}

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let options = profiles.request.options;
    let path = options.baseline.as_deref().ok_or_else(|| {
        let remedy = text!(
            "give its Nsight Systems export or PyTorch trace as --baseline_profiling_path PATH",
            "请用 --baseline_profiling_path PATH 指定 Nsight Systems 的导出文件或 PyTorch trace"
        );
        usage_error(
            text!(
                "calibrate_npu_gpu needs a GPU's profile",
                "calibrate_npu_gpu 需要一份 GPU 的 profile"
            ),
            remedy,
        )
    })?;
    if profiles.request.step.is_some() {
        let cause = text!(
            "calibrate_npu_gpu compares whole captures, as their steps need not correspond",
            "两侧的 step 未必一一对应，因此 calibrate_npu_gpu 只比对整份采集"
        );
        return Err(usage_error(
            cause,
            text!(
                "leave out --step_id, and capture the same work on both sides",
                "请去掉 --step_id，并在两侧采集相同的计算过程"
            ),
        ));
    }
    path.metadata().map_err(|cause| unreadable(path, &cause))?;
    let npus =
        profiles.read(|rank| sides(|basis| Some(by_operator(&Placement::by(rank, basis)?))))?.parts;
    profiles.require(&npus, |sides| !sides.is_empty(), &NEED)?;
    let named = npus.values().flat_map(|sides| sides.range(..Basis::Inferred));
    let keys = named.flat_map(|(_, side)| side.keys());
    let known =
        BTreeSet::from_iter(keys.flat_map(|key| key.0.split('/').chain([&*key.1])).map(plain));
    let gpus = baseline(profiles, path, &known)?;

    let (mut tables, mut shown) = (Vec::new(), Table::new(SHOWN.map(|it| it.0)));
    let (mut alone, mut least_exact, mut worst) = (Vec::new(), Basis::Ranges, None);
    for (&rank, npu) in npus.iter().filter(|(_, sides)| !sides.is_empty()) {
        let gpu = gpus.get(&rank).or(gpus.values().next().filter(|_| gpus.len() == 1));
        let Some((basis, npu, gpu)) = gpu.and_then(|gpu| comparable(npu, gpu)) else {
            alone.push(rank);
            continue;
        };
        let modules = match_modules(npu, gpu, options.fuzzy_threshold);
        for (name, module) in &modules {
            let [npu, gpu] = module.times();
            let (parent, own) = name.rsplit_once('/').unwrap_or(("", name));
            shown.push(row![own, rank, npu, gpu, module.change(), module.ratio(), parent]);
            worst = worst.max(module.change().map(|change| (change, Reverse(rank), name.clone())));
        }
        least_exact = least_exact.max(basis);
        tables.push((
            format!("CompareProfileReportRank{rank}"),
            format!("compare_profile_report_{rank}"),
            report(&modules),
        ));
        for (chip, side) in [("NPU", npu), ("GPU", gpu)].into_iter().filter(|_| options.keeps_sides)
        {
            let file = format!("{}_report_{rank}", chip.to_lowercase());
            tables.push((format!("{chip}ProfileRank{rank}"), file, side_table(side)));
        }
    }
    let (alone, theirs) = (ranges(&alone), ranges(&Vec::from_iter(gpus.keys().copied())));
    if tables.is_empty() {
        let cause = text!(
            "it has no modules to compare with those of rank {alone}; its ranks are {theirs}",
            "其中没有可与 rank {alone} 比对的模块；它包含的 rank 为 {theirs}"
        );
        return Err(file_error(
            path,
            cause,
            text!(
                "mark the modules on both sides, and capture the same ranks",
                "请在两侧都给模块打点，并采集相同的 rank"
            ),
        ));
    }
    profiles.warnings.extend((!alone.is_empty()).then(|| {
        Warning::note(
            path,
            text!(
                "it has no modules to compare with those of rank {alone}, which is left out",
                "其中没有可与 rank {alone} 比较的模块，已跳过该 rank"
            ),
        )
    }));
    let summary = match worst {
        Some((change, Reverse(rank), module)) => {
            let change = signed(change);
            text!(
                "The NPU does worst against the GPU in {module}: {change} on rank {rank}, over the whole captures.",
                "NPU 相对 GPU 表现最差的模块是 {module}：整份采集中 rank {rank} 上相差 {change}。"
            )
        }
        None => Text::new(
            "No module has a like name on both sides; a lower --fuzzy_threshold may match some.",
            "两侧没有名称相近的模块；可尝试调低 --fuzzy_threshold。",
        ),
    };
    let output = RecipeOutput::new(
        summary.then(least_exact.note()),
        Preview::largest_rows(&shown, "change", &SHOWN),
    );
    let extension = if profiles.export == Export::Text { "xlsx" } else { "csv" };
    Ok(tables.into_iter().fold(output, |output, (name, file, table)| {
        output.table(&name, &format!("{file}.{extension}"), table)
    }))
}

fn sides(side: impl Fn(Basis) -> Option<Side>) -> Sides {
    Basis::ALL.into_iter().filter_map(|basis| Some((basis, side(basis)?))).collect()
}

/// Ranges and events both name classes, so one may stand against the other. Parts meet only parts.
/// The first pair wins that has a module's name in common.
fn comparable<'a>(npu: &'a Sides, gpu: &'a Sides) -> Option<(Basis, &'a Side, &'a Side)> {
    use Basis::{Events, Inferred, Ranges};
    let pairs = [
        (Ranges, Ranges),
        (Events, Events),
        (Ranges, Events),
        (Events, Ranges),
        (Inferred, Inferred),
    ];
    let pairs = pairs
        .into_iter()
        .filter_map(|(ours, theirs)| Some((ours.max(theirs), npu.get(&ours)?, gpu.get(&theirs)?)));
    let names = |side: &Side| BTreeSet::from_iter(side.keys().map(|key| plain(&key.1)));
    pairs.min_by_key(|(_, npu, gpu)| names(npu).is_disjoint(&names(gpu)))
}

/// By rank, or by device where there are no ranks.
fn baseline(
    profiles: &mut Profiles,
    path: &Path,
    known: &BTreeSet<String>,
) -> Result<BTreeMap<u32, Sides>> {
    let settings = profiles.request.settings;
    let is_module = |domain: &str, name: &str| {
        domain == "Module"
            || MODULE_WORDS.iter().any(|word| name.contains(word))
            || known.contains(&plain(name))
    };
    let reduce = |profile: &Profile| {
        let (config, info) = (settings.config, &profile.info);
        let rank = &Rank { profile, analysis: &Analysis::new(profile, config), config, step: None };
        let placed = |basis| match basis {
            Basis::Ranges => Placement::by_ranges(rank, is_module),
            _ => Placement::by(rank, basis),
        };
        (
            info.rank.or(info.device).unwrap_or(0),
            sides(|basis| Some(by_kernel(&placed(basis)?))),
            profile.warnings.clone(),
        )
    };
    let exported = match path.is_file() {
        true => nsight::read(&InputFile::on_disk(path)?, &settings.config.role)?,
        false => None,
    };
    let mut found = Vec::from_iter(exported.iter().flatten().map(reduce));
    if exported.is_none() {
        let captures = profiles.find(path)?;
        let lost =
            Inputs::for_each_profile(captures, settings, |it| Ok(reduce(it)), |it| found.push(it))?;
        profiles.warnings.extend(lost);
    }
    let mut gpus = BTreeMap::new();
    for (rank, sides, warnings) in found {
        profiles.warnings.extend(warnings);
        let is_new = |known: &Sides| known.is_empty();
        if gpus.get(&rank).is_none_or(is_new) {
            gpus.insert(rank, sides);
        } else if !sides.is_empty() {
            let cause = text!(
                "it has more than one capture of rank or device {rank}",
                "其中 rank 或设备 {rank} 有不止一份采集"
            );
            return Err(file_error(
                path,
                cause,
                text!("pass the profile of one run", "请指定单次运行的 profile"),
            ));
        }
    }
    Ok(gpus)
}

/// The NPU's side counts the operator's calls, and lists the kernels of each place where it runs.
fn by_operator(placement: &Placement) -> Side {
    let mut side = Side::new();
    for line in modules::lines(placement) {
        let sum = side
            .entry((line.parent.into(), line.module.clone(), line.calls[0].name.into()))
            .or_default();
        sum.count += line.calls.len();
        sum.time += line.time();
        sum.kernels.push(line.kernels);
    }
    side
}

/// The GPU's side counts kernels, and lists each once, the longest first.
fn by_kernel(placement: &Placement) -> Side {
    let mut kernels: BTreeMap<(Key, &str), (usize, Nanos)> = BTreeMap::new();
    for operator in &placement.operators {
        let module = &placement.modules[operator.module];
        for task in &operator.tasks {
            let key = (module.parent.clone(), module.label(), operator.name.to_owned());
            let sum = kernels.entry((key, task.name)).or_default();
            *sum = (sum.0 + 1, sum.1 + task.time);
        }
    }
    let (mut kernels, mut side) = (Vec::from_iter(kernels), Side::new());
    kernels.sort_by_key(|(_, (_, time))| Reverse(*time));
    for ((key, name), (count, time)) in kernels {
        let sum = side.entry(key).or_default();
        sum.count += count;
        sum.time += time;
        sum.kernels.push(name.into());
    }
    side
}

/// vLLM's plug-in renames the classes that it replaces.
fn plain(name: &str) -> String {
    name.replace("Ascend", "")
}

/// By the GPU's path. A module without a namesake takes the likest of those that have none either.
fn match_modules<'a>(npu: &'a Side, gpu: &'a Side, threshold: f32) -> BTreeMap<String, Module<'a>> {
    let path = |key: &Key| plain(&join(&key.0, &key.1));
    let [ours, theirs] = [npu, gpu].map(|side| BTreeSet::from_iter(side.keys().map(path)));
    let likest = |name: &'_ String| {
        let is_backward = |name: &str| name.contains("[Backward]");
        let free = theirs.difference(&ours).filter(|it| is_backward(it) == is_backward(name));
        let likest =
            difflib::get_close_matches(name, free.map(String::as_str).collect(), 1, threshold);
        likest.first().map(|&it| (name.clone(), it.to_owned()))
    };
    let renamed = BTreeMap::from_iter(ours.difference(&theirs).filter_map(likest));
    let mut modules: BTreeMap<String, Module> = BTreeMap::new();
    gpu.iter().for_each(|entry| modules.entry(path(entry.0)).or_default().gpu.push(entry));
    for entry in npu {
        let (own, like) = (path(entry.0), renamed.get(&path(entry.0)));
        let module = modules.entry(like.cloned().unwrap_or(own)).or_default();
        module.npu.push(entry);
        module.is_fuzzy = like.is_some();
    }
    for side in modules.values_mut().flat_map(|it| [&mut it.npu, &mut it.gpu]) {
        side.sort_by_key(|(_, operator)| Reverse(operator.time));
    }
    modules
}

impl Module<'_> {
    /// On the NPU and on the GPU.
    fn times(&self) -> [Option<Nanos>; 2] {
        [&self.npu, &self.gpu]
            .map(|side| (!side.is_empty()).then(|| side.iter().map(|it| it.1.time).sum()))
    }

    fn change(&self) -> Option<Nanos> {
        let [npu, gpu] = self.times();
        Some(npu? - gpu?)
    }

    fn ratio(&self) -> Option<f64> {
        let [npu, gpu] = self.times();
        Some(round_to(npu?.share_of(gpu.filter(|it| it.is_positive())?), 2))
    }
}

impl Operator {
    fn mean(&self) -> f64 {
        ratio(self.time.micros(), self.count as f64)
    }
}

/// A module's operators stand side by side in the order of their times.
fn report(modules: &BTreeMap<String, Module>) -> Table {
    let names = [
        "(GPU) Parent Module",
        "(GPU) Module",
        "(NPU) Parent Module",
        "(NPU) Module",
        "Match Type",
    ];
    let sides =
        ["NPU", "GPU"].into_iter().flat_map(|chip| SIDE_HEADERS.map(|it| format!("({chip}) {it}")));
    let figures = ["(NPU/GPU) Module Time Ratio", "(NPU-GPU,us) Module Time Diff"];
    let mut table = Table::new(
        names.map(String::from).into_iter().chain(sides).chain(figures.map(String::from)),
    );
    let totals: [Nanos; 2] =
        [0, 1].map(|side| modules.values().filter_map(|it| it.times()[side]).sum());
    let mut order = Vec::from_iter(modules.values());
    order.sort_by_key(|it| {
        (it.gpu.first().or(it.npu.first()).map(|it| &it.0.0), Reverse(it.change()))
    });
    for module in order {
        let kind = module.change().map(|_| if module.is_fuzzy { "fuzzy" } else { "rule" });
        for place in 0..module.npu.len().max(module.gpu.len()) {
            let names = [&module.gpu, &module.npu].into_iter().flat_map(|side| {
                let key = side.get(place).or(side.first()).map(|it| it.0);
                row![key.map(|it| &*it.0), key.map(|it| &*it.1)]
            });
            let sides =
                [&module.npu, &module.gpu].into_iter().zip(totals).flat_map(|(side, total)| {
                    side.get(place).map_or(vec![Cell::Empty; SIDE_HEADERS.len()], |(key, it)| {
                        let share = format!("{:.2}%", 100.0 * it.time.share_of(total));
                        row![&*key.2, it.count, it.kernels.join(", "), it.time, share, it.mean()]
                    })
                });
            table.push(
                names.chain(row![kind]).chain(sides).chain(row![module.ratio(), module.change()]),
            );
        }
    }
    table
}

fn side_table(side: &Side) -> Table {
    let own = SIDE_HEADERS.into_iter().filter(|header| !header.ends_with("(%)"));
    let mut table = Table::new(["Parent Module", "Module"].into_iter().chain(own));
    for ((parent, module, name), it) in side {
        table.push(row![
            &**parent,
            &**module,
            &**name,
            it.count,
            it.kernels.join(", "),
            it.time,
            it.mean()
        ]);
    }
    table
}
