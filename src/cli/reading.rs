//! Flags for how profiles are read and judged.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::analysis::Selection;
use crate::checks;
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

    pub fn settings<'a>(&self, config: &'a Config, steps: Selection) -> Settings<'a> {
        Settings { config, source: self.source, steps }
    }

    /// Refuses a partial result under `--strict`.
    pub fn accept(&self, partial: bool) -> Result<()> {
        let refused = self.strict && partial;
        anyhow::ensure!(!refused, "--strict: the result is partial; see the warnings");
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
}
