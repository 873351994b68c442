//! The one way to fail: name the file, the cause and the remedy.

use std::fmt;
use std::path::Path;

use anyhow::{Error, anyhow};

/// An error about a file or folder. The process exits with status 1.
pub fn file_error(path: &Path, cause: impl fmt::Display, remedy: impl fmt::Display) -> Error {
    anyhow!("{}: {cause}\n  help: {remedy}", path.display())
}

/// An error in the command line that the parser cannot see. The process exits with status 2.
pub fn usage_error(cause: impl fmt::Display, remedy: impl fmt::Display) -> Error {
    Error::new(Usage(format!("{cause}\n  help: {remedy}")))
}

pub fn is_usage_error(error: &Error) -> bool {
    error.is::<Usage>()
}

#[derive(Debug)]
struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
