//! What a check is, and the list of all checks.

use std::fmt;

use anyhow::Result;
use serde::{Serialize, Serializer};

use super::draft::{Drafts, OnJob};
use super::job_context::JobContext;
use super::rank_context::Context;
use super::sheet::Sheet;
use crate::analysis::Cause;
use crate::base::error::{file_error, usage_error};
use crate::base::text::{Phrase, clip, text};
use crate::checks::{job, kernel, rank};
use crate::config::Config;

pub struct Check {
    pub family: Family,
    /// Its heading in reports. Where the Python tool has the check, this is that tool's name for it.
    pub category: Phrase,
    /// What it looks for, in a line.
    pub summary: Phrase,
    /// When it fires and how it is priced.
    pub doc: Phrase,
    pub settings: &'static [Setting],
    pub sheet: Sheet,
    pub(in crate::checks) run: Run,
}

pub type RankCheck = fn(&Context) -> Drafts;
pub type JobCheck = fn(&JobContext) -> Drafts<OnJob>;

#[derive(Clone, Copy)]
pub enum Run {
    Rank(RankCheck),
    Job(JobCheck),
    /// In a job, the second function's findings replace those of the first.
    RankThenJob(RankCheck, JobCheck),
}

/// Which of `advisor computation` and `advisor schedule` runs a check. `advisor all` runs every one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    General,
    Computation,
    Schedule,
    /// Only under `advisor all`.
    Communication,
    /// Only under `advisor all`.
    Memory,
}

/// A threshold that `[checks.<id>]` in the configuration file can change.
pub struct Setting {
    pub key: &'static str,
    pub default: f64,
    pub doc: Phrase,
}

impl Setting {
    pub(in crate::checks) fn value(&self, check: CheckId, config: &Config) -> f64 {
        let configured = config.checks.get(check.as_str()).and_then(|values| values.get(self.key));
        configured.copied().unwrap_or(self.default)
    }
}

macro_rules! registry {
    ($($list:ident = [$($id:ident: $folder:ident::$file:ident,)*];)*) => {
        /// In JSON, flags and the configuration file, a check goes by the name of its file.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, schemars::JsonSchema)]
#[schemars(with = "String", description = "A check's id, as in `advisor list`.")]
        pub enum CheckId {
            $($($id,)*)*
            /// Named in a digest, and unknown to this release.
            Retired(&'static str),
        }

        $(const $list: &[CheckId] = &[$(CheckId::$id),*];)*

        impl CheckId {
            pub fn as_str(self) -> &'static str {
                match self {
                    $($(Self::$id => stringify!($file),)*)*
                    Self::Retired(name) => name,
                }
            }

            pub fn definition(self) -> &'static Check {
                match self {
                    $($(Self::$id => &$folder::$file::CHECK,)*)*
                    Self::Retired(_) => &RETIRED,
                }
            }
        }
    };
}

// `build.rs` writes the call of `registry!` from the `pub mod` lines of the three folders. Those
// lines are outside any macro, so `cargo fmt` finds the files.
include!(concat!(env!("OUT_DIR"), "/registry.rs"));

const RETIRED: Check = Check {
    family: Family::General,
    category: Phrase("Retired Check", "已停用的检查项"),
    summary: Phrase("A check of the release that made the digest", "生成 digest 的版本中的检查项"),
    doc: Phrase("This release does not have this check.", "当前版本没有此检查项。"),
    settings: &[],
    sheet: Sheet::PLAIN,
    run: Run::Rank(|_| Ok(Vec::new())),
};

impl CheckId {
    /// In order of precedence. What is wrong with a kernel comes before fusing it. The checks on a
    /// job name the causes of slow communication, so they come before a rank's own.
    pub fn all() -> impl Iterator<Item = Self> {
        let split = |ids: &'static [Self], first: Self| {
            ids.split_at(ids.iter().take_while(|&&id| id != first).count())
        };
        let (stalls, rest) = split(RANK, Self::DynamicShape);
        let (launching, communication) = split(rest, Self::CollectiveWait);
        [stalls, KERNEL, launching, JOB, communication].into_iter().flatten().copied()
    }

    /// The part of the ledger that it is about.
    pub fn causes(self) -> &'static [Cause] {
        match self {
            Self::Dataloader => &[Cause::IdleDataloader],
            Self::Gc => &[Cause::IdleGc],
            Self::OpCompile => &[Cause::IdleCompile],
            Self::MemoryOps => &[Cause::IdleMemory],
            Self::SyncStream => &[Cause::IdleSync],
            Self::HostBound => &[Cause::IdleDispatch, Cause::IdlePython],
            Self::DeviceIdle => &[Cause::IdleDevice],
            Self::CollectiveWait | Self::SlowRank | Self::StageImbalance | Self::UnevenWork => {
                &[Cause::CommWait]
            }
            Self::ExposedCommunication => &[Cause::CommTransfer, Cause::CommUnsplit],
            _ => &[],
        }
    }

    /// Whether its findings name a part of what another check's general finding takes as a whole.
    pub fn is_cause_of(self, general: Self) -> bool {
        let family = self.definition().family;
        match general {
            // A synchronisation and the host's work after it are two fixes.
            Self::HostBound | Self::AsyncScheduling => {
                family == Family::Schedule && ![Self::SyncStream, Self::DeviceIdle].contains(&self)
                    || [Self::DynamicShape, Self::UnfusedOps, Self::MemoryOps].contains(&self)
            }
            Self::ExposedCommunication => {
                family == Family::Communication
                    && self.causes().is_empty()
                    && self != Self::MoeExchange
                    || self == Self::Syncbn
            }
            _ => {
                family == Family::Computation
                    || family == general.definition().family && self.causes().is_empty()
            }
        }
    }

    pub fn compares_ranks(self) -> bool {
        !matches!(self.definition().run, Run::Rank(_))
    }

    fn named(name: &str) -> Option<Self> {
        Self::all().find(|id| id.as_str() == name)
    }

    /// The check that a user names on the command line.
    pub fn parse(name: &str) -> Result<Self> {
        Self::named(&name.trim().replace('-', "_")).ok_or_else(|| {
            let mut names: Vec<&str> = Self::all().map(Self::as_str).collect();
            names.sort_unstable();
            let names = names.join(", ");
            let remedy = text!("the checks are {names}", "可用的检查项：{names}");
            usage_error(text!("there is no check {name:?}", "没有名为 {name:?} 的检查项"), remedy)
        })
    }

    /// The check that a stored file names. An unknown name is kept until the program ends.
    pub fn from_stored(name: &str) -> Self {
        Self::named(name).unwrap_or_else(|| Self::Retired(clip(name, 40).leak()))
    }
}

impl fmt::Display for CheckId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for CheckId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

/// Refuses a setting that no check has, as a misspelt one would otherwise do nothing.
pub fn validate(config: &Config) -> Result<()> {
    for (name, values) in &config.checks {
        let Some(id) = CheckId::named(name) else {
            let cause = text!("there is no check {name:?}", "没有名为 {name:?} 的检查项");
            return Err(file_error(
                &config.path,
                cause,
                text!(
                    "`msprof-analyze advisor list` shows them",
                    "运行 `msprof-analyze advisor list` 可列出全部检查项"
                ),
            ));
        };
        let is_known = |key: &String| id.definition().settings.iter().any(|it| it.key == key);
        if let Some(key) = values.keys().find(|key| !is_known(key)) {
            let cause =
                text!("[checks.{id}] has no setting {key:?}", "[checks.{id}] 没有配置项 {key:?}");
            let remedy = text!(
                "`msprof-analyze advisor explain {id}` shows its settings",
                "运行 `msprof-analyze advisor explain {id}` 可查看它的配置项"
            );
            return Err(file_error(&config.path, cause, remedy));
        }
    }
    Ok(())
}
