//! What the end-to-end tests share.

use std::io::Write;
use std::path::{Path, PathBuf};

use assert_cmd::Command;
use serde_json::Value;

/// The binary, in an English locale and without colour.
pub fn msprof_analyze() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_msprof-analyze"));
    command.env("LC_ALL", "C").env_remove("CLICOLOR_FORCE");
    command
}

/// A bash script that finds the binary by its name, in the same surroundings.
pub fn shell(script: &str) -> Command {
    let ours = Path::new(env!("CARGO_BIN_EXE_msprof-analyze")).parent().unwrap();
    let path = format!("{}:{}", ours.display(), std::env::var("PATH").unwrap());
    let mut command = Command::new("bash");
    command.args(["-c", script]).env("PATH", path).env("LC_ALL", "C").env_remove("CLICOLOR_FORCE");
    command
}

/// A path under the folder of real profiles, which is not part of the repository. Where the
/// folder is absent this says so and gives `None`, and the test returns.
pub fn reference(relative: &str) -> Option<PathBuf> {
    let beside_checkout = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let root =
        std::env::var_os("MSPROF_ANALYZE_REFERENCE").map_or_else(beside_checkout, Into::into);
    if !root.is_dir() {
        skip(&format!("no real profiles in {}", root.display()));
        return None;
    }
    Some(root.join(relative))
}

/// Reports a skipped test. It writes to the stream itself, as the harness captures `eprintln!`.
#[expect(clippy::explicit_write)]
pub fn skip(reason: &str) {
    let test = std::thread::current();
    writeln!(std::io::stderr(), "SKIPPED {}: {reason}", test.name().unwrap_or("a test")).unwrap();
}

/// What a finished command printed.
pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            status: output.status.code().expect("ended by a signal"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Standard output as JSON, after checking that the command succeeded.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 0, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// Checks the exit status, and that the error message holds each of `words`.
    #[track_caller]
    pub fn assert_fails(&self, status: i32, words: &[&str]) {
        assert_eq!(self.status, status, "{}", self.stderr);
        for word in words {
            assert!(self.stderr.contains(word), "no {word:?} in: {}", self.stderr);
        }
    }
}
