//! `--agent`: one line of JSON on standard output, and everything else in a log.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Exit;
use super::presentation::Presentation;
use crate::base::error::{about, describe};
use crate::base::text::{Language, text};
use crate::commands::advisor::report::agent;
use crate::output::console;

pub struct Answer {
    pub line: String,
    pub logged: Vec<String>,
    pub exit: Exit,
}

/// `work` gets the language and the path of the log. Its error becomes a line of JSON too.
pub fn run(
    presentation: &Presentation,
    work: impl FnOnce(Language, &Path) -> Result<Answer>,
) -> Result<Exit> {
    // Programs read the keys, which are sheet names, so they must not follow the locale.
    let (language, log) = (presentation.language.unwrap_or(Language::Chinese), log_path());
    let answer = work(language, &log).unwrap_or_else(|error| {
        let message = describe(&error).get(presentation.language()).to_owned();
        Answer {
            line: agent::failure(&message, &log),
            logged: vec![message],
            exit: Exit::of(&error),
        }
    });
    if let Err(error) = append(&log, &answer.logged) {
        let message = text!("cannot write the log: {error}", "无法写入日志：{error}");
        console::warn(&about(&log, &message), presentation.language());
    }
    console::print(&answer.line)?;
    Ok(answer.exit)
}

fn log_path() -> PathBuf {
    let name = || format!("msprof_analyze_{}.log", jiff::Timestamp::now().as_second());
    std::env::var_os("MSPROF_ANALYZE_LOG_FILE")
        .filter(|path| !path.is_empty())
        .map_or_else(|| std::env::temp_dir().join(name()), PathBuf::from)
}

fn append(path: &Path, lines: &[String]) -> std::io::Result<()> {
    let mut log = std::fs::File::options().create(true).append(true).open(path)?;
    lines.iter().try_for_each(|line| writeln!(log, "{line}"))
}
