//! Flags for how a result is printed.

use anyhow::Result;
use clap::Args;

use super::Exit;
use crate::base::text::Language;
use crate::model::Warning;
use crate::output::{console, json};

#[derive(Args)]
pub struct Presentation {
    /// Language of the text [default: Chinese for a zh* locale, else English]
    #[arg(short, long, ignore_case = true)]
    pub language: Option<Language>,
    /// Print the typed result as JSON
    #[arg(long)]
    pub json: bool,
}

impl Presentation {
    pub fn language(&self) -> Language {
        self.language.unwrap_or_else(Language::from_locale)
    }

    pub fn warn(&self, warnings: &[Warning]) {
        warnings.iter().for_each(|warning| console::warn(&warning.text(), self.language()));
    }

    /// Prints `result` as JSON if that was asked for, else the text.
    pub fn print(
        &self,
        result: &impl json::HasSchema,
        text: impl FnOnce(Language) -> String,
    ) -> Result<Exit> {
        console::print(&if self.json {
            json::render(result, self.language())?
        } else {
            text(self.language())
        })?;
        Ok(Exit::Success)
    }
}
