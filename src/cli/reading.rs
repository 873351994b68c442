//! Flags for how profiles are read and judged.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};

use crate::analysis::Selection;
use crate::base::error::failure;
use crate::base::text::{shell_word, text};
use crate::checks::{self, CheckId};
use crate::config::{Config, StepKind};
use crate::digest::Settings;
use crate::read::Source;

#[derive(Args)]
pub struct Reading {
    /// TOML file of thresholds, chip figures and patterns
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Which export to read where a capture has both
    #[arg(long, value_enum, default_value_t)]
    source: Source,
    /// Exit with status 1 if any input was damaged or missing
    #[arg(long)]
    pub strict: bool,
}

impl Reading {
    pub fn config(&self) -> Result<Config> {
        let config = Config::load(self.config.as_deref())?;
        checks::validate(&config)?;
        Ok(config)
    }

    /// With the threshold that the Python tool takes from the environment.
    pub fn config_of_advisor(&self) -> Result<Config> {
        let mut config = self.config()?;
        let long_gap = std::env::var("FREE_DURATION_FOR_GC_ANALYSIS").unwrap_or_default();
        if let Ok(micros) = long_gap.trim().parse() {
            let settings = config.checks.entry(CheckId::ConjecturedGc.to_string()).or_default();
            settings.insert("long_gap_us".into(), micros);
        }
        Ok(config)
    }

    /// The flags that make another command read in the same way, ready for a shell.
    pub fn words(&self) -> Vec<String> {
        let config = self.config.iter().map(|it| format!("--config={}", shell_word(it)));
        let source = Some(self.source).filter(|&it| it != Source::default());
        config.chain(source.and_then(|it| word("--source", &it))).collect()
    }

    pub fn settings<'a>(&self, config: &'a Config, steps: Selection) -> Settings<'a> {
        Settings { config, source: self.source, steps }
    }

    /// Refuses a partial result under `--strict`.
    pub fn accept(&self, partial: bool) -> Result<()> {
        if self.strict && partial {
            return Err(failure(text!(
                "--strict: the result is partial; see the warnings",
                "--strict：结果不完整，详见警告"
            )));
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct OfKind {
    /// Use only a server's steps of this kind
    #[arg(long, value_name = "KIND", ignore_case = true)]
    step_kind: Option<StepKind>,
}

impl OfKind {
    pub fn and(&self, step: Option<i64>) -> Selection {
        Selection { step, kind: self.step_kind }
    }

    /// See [`Reading::words`].
    pub fn words(&self, step: Option<i64>) -> impl Iterator<Item = String> {
        let kind = self.step_kind.and_then(|it| word("--step-kind", &it));
        step.map(|id| format!("--step {id}")).into_iter().chain(kind)
    }
}

fn word(flag: &str, choice: &impl ValueEnum) -> Option<String> {
    Some(format!("{flag} {}", choice.to_possible_value()?.get_name()))
}
