//! What `flamegraph` and `fusion-trace` share: RecSDK's `config.toml`, and reading text by lines.

pub mod config;
pub mod lines;

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::text::Text;

#[derive(Clone, Debug, Serialize)]
pub struct Warning {
    pub file: PathBuf,
    pub message: Text,
}

impl Warning {
    pub fn new(file: &Path, message: Text) -> Self {
        Self { file: file.to_owned(), message }
    }
}
