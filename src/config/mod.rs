//! Thresholds and pattern tables: the defaults, and a user's file over them.

mod model;
mod serving;
mod v1;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::model::{ModelPart, ModelPatterns, PartRule};
pub use self::serving::{BatchRule, Engine, Remedy, ServingPatterns, StepKind};
use self::v1::VERSION;
use crate::base::error::{file_error, unpack};
use crate::base::text::{Text, text};
use crate::base::wire::Wire;
use crate::model::RoleRule;
use crate::read::InputFile;

#[derive(Default)]
pub struct Config {
    /// The format's version. A file without one is of version 1.
    version: Option<u32>,
    /// Where it was read from, for messages.
    pub path: PathBuf,
    /// Set by `query`, and by no file. A report lists only the costliest rows.
    pub keeps_all_evidence: bool,
    pub priority: PriorityShares,
    pub chip: ChipSpec,
    /// By check id, then by setting. Each check declares its settings and their defaults.
    pub checks: BTreeMap<String, BTreeMap<String, f64>>,
    /// The user's rules come before the built-in ones.
    pub role: Vec<RoleRule>,
    pub kernel_class: Vec<ClassRule>,
    pub affinity: Vec<AffinityRule>,
    pub graph_fusion: Vec<GraphRule>,
    pub steps: StepPatterns,
    pub host: HostPatterns,
    pub model: ModelPatterns,
    pub serving: ServingPatterns,
    pub engine: Vec<Engine>,
}

/// Host events that have a meaning of their own.
#[derive(Default)]
pub struct HostPatterns {
    /// Frames and annotations in which kernels are compiled just in time.
    pub compilers: Vec<String>,
    /// Collectives that run on the CPU.
    pub collectives: Vec<String>,
    /// Operators that show that their caller falls back to the CPU.
    pub fallbacks: Vec<String>,
    /// Frames that merely wait. Their time is their caller's.
    pub waiting: Vec<String>,
}

/// What says where a step begins or ends in a capture without step marks.
#[derive(Default)]
pub struct StepPatterns {
    /// Host events and mstx ranges that begin a step. The first pattern with a match is used.
    pub annotations: Vec<String>,
    /// Kernels, and annotations around them, that end a training step.
    pub optimizers: Vec<String>,
    /// Kernels that end a serving step.
    pub samplers: Vec<String>,
}

/// The share of the step from which a saving has each priority.
#[derive(Clone, Copy)]
pub struct PriorityShares {
    pub high: f64,
    pub medium: f64,
    pub low: f64,
}

impl Default for PriorityShares {
    fn default() -> Self {
        Self { high: 0.05, medium: 0.03, low: 0.01 }
    }
}

/// Hardware figures that captures do not record. They have no defaults.
#[derive(Default)]
pub struct ChipSpec {
    pub cube_cores: Option<u32>,
    pub vector_cores: Option<u32>,
    pub megahertz: Option<f64>,
    pub memory_gb_per_s: Option<f64>,
    /// By data type, such as `float16`.
    pub tflops: BTreeMap<String, f64>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum KernelClass {
    FlashAttention,
    PagedAttention,
    Conv,
    Matmul,
    /// A matrix product and a collective in one kernel.
    FusedCommunication,
    Vector,
    TensorMove,
    OtherCube,
    Other,
}

/// Patterns ignore case, and `*` stands for any text.
pub struct ClassRule {
    pub class: KernelClass,
    pub names: Vec<String>,
    /// Matched against the name where the capture has no operator types.
    pub types: Vec<String>,
    /// Matched against the host operators that the launch lies in.
    pub operators: Vec<String>,
}

pub struct AffinityRule {
    pub api: String,
    /// Consecutive `aten::` operators.
    pub sequences: Vec<Chain>,
    /// The optimizer class that the API replaces.
    pub optimizer: Option<String>,
}

pub struct GraphRule {
    /// Operator types, each feeding the next.
    pub chain: Chain,
    /// How many nodes of the first kind must feed the second.
    pub fan_in: Option<usize>,
    /// Two positions in the chain, from 0, that a further edge must join.
    pub shortcut: Option<[usize; 2]>,
}

/// Words in a row, written `a > b|c > d?`: `|` gives a choice, and `?` makes a link optional.
pub struct Chain {
    pub text: String,
    pub links: Vec<Link>,
}

pub struct Link {
    choices: Vec<String>,
    pub optional: bool,
}

impl Link {
    pub fn accepts(&self, word: &str) -> bool {
        self.choices.iter().any(|choice| choice.eq_ignore_ascii_case(word))
    }
}

impl Chain {
    fn parse(text: String) -> Result<Self, Text> {
        let link = |link: &str| Link {
            choices: link
                .trim()
                .trim_end_matches('?')
                .split('|')
                .map(|word| word.trim().to_owned())
                .collect(),
            optional: link.trim().ends_with('?'),
        };
        let links: Vec<Link> = text.split('>').map(link).collect();
        let has_blank = links.iter().flat_map(|link| &link.choices).any(String::is_empty);
        if has_blank || links.iter().all(|link| link.optional) {
            return Err(text!(
                "{text:?} is not a pattern like \"a > b|c > d?\" with one required link",
                "{text:?} 不是有效的模式；应形如 \"a > b|c > d?\"，且至少有一项不带 ?"
            ));
        }
        Ok(Self { text, links })
    }
}

impl Config {
    pub fn load(path: Option<&Path>) -> Result<Self> {
        let mut config = path.map_or_else(|| Ok(Self::default()), Self::read)?;
        let parse = |text| toml::from_str(text).map(v1::Config::load);
        let (built_in, serving) =
            (parse(include_str!("patterns.toml"))?, parse(include_str!("serving.toml"))?);
        config.kernel_class.extend(built_in.kernel_class);
        config.affinity.extend(built_in.affinity);
        config.graph_fusion.extend(built_in.graph_fusion);
        config.steps.annotations.extend(built_in.steps.annotations);
        config.steps.optimizers.extend(built_in.steps.optimizers);
        config.steps.samplers.extend(built_in.steps.samplers);
        config.host.compilers.extend(built_in.host.compilers);
        config.host.collectives.extend(built_in.host.collectives);
        config.host.fallbacks.extend(built_in.host.fallbacks);
        config.host.waiting.extend(built_in.host.waiting);
        config.model.layers.extend(built_in.model.layers);
        config.model.parts.extend(built_in.model.parts);
        config.serving.extend(serving.serving);
        config.engine.extend(serving.engine);
        Ok(config)
    }

    fn read(path: &Path) -> Result<Self> {
        let invalid = |cause: Text| {
            file_error(
                path,
                cause,
                text!(
                    "see docs/configuration.md for the format",
                    "格式说明见 docs/configuration.md"
                ),
            )
        };
        if !path.is_file() {
            return Err(file_error(
                path,
                text!("no such configuration file", "配置文件不存在"),
                text!("check the path given to --config", "请检查 --config 的路径"),
            ));
        }
        let text = InputFile::on_disk(path)?.read_text()?.replace("\r\n", "\n").replace('\r', "\n");
        let version =
            text.parse::<toml::Table>().ok().and_then(|table| table.get("version")?.as_integer());
        if let Some(newer) = version.filter(|&version| version > i64::from(VERSION)) {
            let cause = text!(
                "it is of version {newer}, and this program reads up to {VERSION}",
                "配置文件的版本为 {newer}，本程序最高支持 {VERSION}"
            );
            return Err(file_error(
                path,
                cause,
                text!("upgrade msprof-analyze", "请升级 msprof-analyze"),
            ));
        }
        let config = toml::from_str(&text).map(v1::Config::load).map_err(|error| {
            let line = error.span().map_or(1, |span| 1 + text[..span.start].matches('\n').count());
            let fault = unpack(error.message());
            invalid(text!("line {line}: {fault}", "第 {line} 行有误：{fault}", fault))
        })?;
        config.problem().map_or(Ok(()), |problem| Err(invalid(problem)))?;
        Ok(Self { path: path.to_owned(), ..config })
    }

    fn problem(&self) -> Option<Text> {
        let (PriorityShares { high, medium, low }, chip) = (self.priority, &self.chip);
        let cores = [chip.cube_cores, chip.vector_cores].into_iter().flatten().map(f64::from);
        let mut figures = cores
            .chain(chip.megahertz)
            .chain(chip.memory_gb_per_s)
            .chain(chip.tflops.values().copied());
        if self.version == Some(0) {
            Some(text!("version starts at 1", "version 从 1 开始"))
        } else if ![0.0, low, medium, high, 1.0].is_sorted() {
            Some(text!(
                "[priority] needs shares with 0 <= low <= medium <= high <= 1",
                "[priority] 中的占比须满足 0 <= low <= medium <= high <= 1"
            ))
        } else if !figures.all(|figure| figure.is_finite() && figure > 0.0) {
            Some(text!("every figure in [chip] must be above zero", "[chip] 中的数值都必须大于 0"))
        } else if let Some(core) = self.role.iter().find_map(RoleRule::unknown_core) {
            Some(text!(
                "{core:?} in [[role]] is no core such as AI_CORE, AI_VECTOR_CORE or AI_CPU",
                "[[role]] 中的 {core:?} 不是核类型，应为 AI_CORE、AI_VECTOR_CORE 或 AI_CPU 等"
            ))
        } else {
            let mut settings = self
                .checks
                .iter()
                .flat_map(|(check, values)| values.iter().map(move |value| (check, value)));
            let (check, (key, _)) =
                settings.find(|(_, (_, value))| !(value.is_finite() && **value >= 0.0))?;
            Some(text!(
                "{key} in [checks.{check}] must be zero or more",
                "[checks.{check}] 中的 {key} 不能为负数"
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_of_version_1_keeps_its_meaning() {
        use KernelClass::*;
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/config-v1/every-key.toml");
        let Config { priority, chip, checks, kernel_class, affinity, graph_fusion, .. } =
            Config::read(&path).unwrap();
        assert_eq!([priority.high, priority.medium, priority.low], [0.2, 0.1, 0.02]);
        assert_eq!(checks["dataloader"]["slow_fetch_us"], 5000.0);
        assert_eq!([chip.cube_cores, chip.vector_cores], [Some(20), Some(40)]);
        assert_eq!([chip.megahertz, chip.memory_gb_per_s], [Some(1500.0), Some(1000.0)]);
        assert_eq!([chip.tflops["float16"], chip.tflops["float32"]], [200.0, 50.5]);

        let classes = Vec::from_iter(kernel_class.iter().map(|rule| rule.class));
        assert_eq!(
            classes[..5],
            [FlashAttention, PagedAttention, Conv, Matmul, FusedCommunication]
        );
        assert_eq!(classes[5..], [Vector, TensorMove, OtherCube, Other]);
        let ClassRule { names, types, operators, .. } = &kernel_class[0];
        let patterns = [&names[0], &types[0], &operators[0]];
        assert_eq!(patterns, ["my_attention_*", "MyAttention", "my_ops::attention"]);

        let AffinityRule { api, sequences, optimizer } = &affinity[0];
        assert_eq!([api, optimizer.as_ref().unwrap()], ["my_ops.fused_bias_tanh", "MyAdam"]);
        let links = &sequences[0].links;
        assert!(!links[0].optional && links[1].optional && links[2].accepts("Sigmoid"));
        let GraphRule { chain, fan_in, shortcut } = &graph_fusion[0];
        assert_eq!((chain.links.len(), *fan_in, *shortcut), (3, Some(2), Some([0, 2])));
    }
}
