//! A problem with an input, or a note about it.

use std::path::Path;

use serde::Serialize;

use crate::base::error::about;
use crate::base::text::{Language, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, schemars::JsonSchema)]
pub struct Warning {
    pub file: String,
    pub message: Text,
    /// Whether data was lost, which makes the result partial.
    pub damage: bool,
}

impl Warning {
    pub fn note(file: &Path, message: Text) -> Self {
        Self { file: file.display().to_string(), message, damage: false }
    }

    pub fn damage(file: &Path, message: Text) -> Self {
        Self { damage: true, ..Self::note(file, message) }
    }

    /// The file and the message.
    pub fn text(&self) -> Text {
        about(self.file.as_ref(), &self.message)
    }

    pub fn line(&self, language: Language) -> String {
        self.text().get(language).to_owned()
    }
}
