//! What is known of serving engines: how they show in a capture, and their options.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde::Serialize;

use crate::base::text::{Phrase, Text, text};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    schemars::JsonSchema,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    /// It takes in prompts.
    Prefill,
    /// It generates a token for each request.
    Decode,
    /// It does both.
    Mixed,
    /// The engine had no request.
    #[value(skip)]
    Waiting,
}

impl StepKind {
    /// The English label is also its name in JSON.
    pub fn label(self) -> Phrase {
        match self {
            Self::Prefill => Phrase("prefill", "prefill"),
            Self::Decode => Phrase("decode", "decode"),
            Self::Mixed => Phrase("mixed", "混合"),
            Self::Waiting => Phrase("waiting", "等待请求"),
        }
    }
}

/// Kernels are matched by type, or by name where the capture has no types.
#[derive(Default)]
pub struct ServingPatterns {
    /// Kernels that read or write a cache of keys and values.
    pub cache_kernels: Vec<String>,
    /// Attention that only a prefill, or only a decode, runs.
    pub prefill_kernels: Vec<String>,
    pub decode_kernels: Vec<String>,
    /// Of these, the one with the largest table begins a pass.
    pub embedding_kernels: Vec<String>,
    pub expert_kernels: Vec<String>,
    /// Frames and annotations in which an engine waits for work, runs a dummy batch, or drafts.
    pub waiting_frames: Vec<String>,
    pub dummy_frames: Vec<String>,
    pub draft_frames: Vec<String>,
    pub batch: Vec<BatchRule>,
}

/// An annotation or frame that describes a step's batch.
pub struct BatchRule {
    pub pattern: BatchPattern,
    /// Without it, the numbers of prefills and decodes tell.
    pub kind: Option<StepKind>,
}

/// A regular expression whose named groups are numbers.
pub struct BatchPattern(pub Regex);

impl BatchPattern {
    const GROUPS: [&str; 7] =
        ["batch", "tokens", "prefills", "prefill_tokens", "decodes", "decode_tokens", "context"];

    pub(super) fn parse(text: &str) -> Result<Self, Text> {
        let regex = Regex::new(text).map_err(|error| {
            text!(
                "{text:?} is no regular expression: {error}",
                "{text:?} 不是有效的正则表达式：{error}"
            )
        })?;
        if let Some(name) = regex.capture_names().flatten().find(|it| !Self::GROUPS.contains(it)) {
            let groups = Self::GROUPS.join(", ");
            return Err(text!(
                "the group {name:?} is none of {groups}",
                "分组名 {name:?} 无效，可选：{groups}"
            ));
        }
        Ok(Self(regex))
    }
}

pub struct Engine {
    pub name: String,
    /// `None` if it runs on both.
    pub device: Option<DeviceKind>,
    /// Frames, operators and annotations that only this engine has.
    pub names: Vec<String>,
    /// Lines to copy.
    pub options: BTreeMap<Remedy, String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DeviceKind {
    Npu,
    Gpu,
}

/// What an engine may have an option for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Remedy {
    AsyncScheduling,
    EnableGraphs,
    CaptureSizes,
    WholeGraph,
    ExpertBalance,
    SharedExperts,
    RequestBalance,
    WeightFormat,
    CpuBinding,
    CpuCollective,
    Gc,
    Stacks,
}

impl Engine {
    pub fn runs_on(&self, is_gpu: bool) -> bool {
        self.device.is_none_or(|device| (device == DeviceKind::Gpu) == is_gpu)
    }
}

impl ServingPatterns {
    pub(super) fn extend(&mut self, more: Self) {
        self.cache_kernels.extend(more.cache_kernels);
        self.prefill_kernels.extend(more.prefill_kernels);
        self.decode_kernels.extend(more.decode_kernels);
        self.embedding_kernels.extend(more.embedding_kernels);
        self.expert_kernels.extend(more.expert_kernels);
        self.waiting_frames.extend(more.waiting_frames);
        self.dummy_frames.extend(more.dummy_frames);
        self.draft_frames.extend(more.draft_frames);
        self.batch.extend(more.batch);
    }
}

impl super::Config {
    /// The lines that set a remedy in the named engine, or else in each that runs on the device.
    /// A user's entry replaces the options that it has of a built-in engine of the same name.
    pub fn options(&self, engine: Option<&str>, is_gpu: bool, remedy: Remedy) -> Option<String> {
        let is_chosen =
            |it: &&Engine| it.runs_on(is_gpu) && engine.is_none_or(|name| name == it.name);
        let mut lines = indexmap::IndexMap::new();
        for engine in self.engine.iter().filter(is_chosen) {
            if let Some(option) = engine.options.get(&remedy) {
                let name = &engine.name;
                lines.entry(name).or_insert_with(|| format!("# {name}\n{option}"));
            }
        }
        (!lines.is_empty()).then(|| Vec::from_iter(lines.into_values()).join("\n"))
    }
}
