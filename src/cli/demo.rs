//! Flags of `demo`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use super::Exit;
use super::presentation::Presentation;
use crate::commands::demo;

#[derive(Args)]
pub struct Arguments {
    /// Where to put the profiles' folders
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    presentation: Presentation,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let written = demo::write(&arguments.folder)?;
    arguments.presentation.print(&written, |language| written.render(language))
}
