//! Results go to stdout; warnings go to stderr. Colour appears only on a terminal.

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use anyhow::{Error, Result};

use super::terminal::{self, RED, YELLOW, paint};
use crate::base::error::failure;
use crate::base::text::{Language, Phrase, Text, text};

/// Prints a result. A reader that has gone, as after `| head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.map_err(unwritable),
    }
}

pub fn unwritable(cause: impl Display) -> Error {
    failure(text!("cannot write to standard output: {cause}", "无法写入标准输出：{cause}"))
}

/// Prints to standard error, while standard output belongs to a program that we run.
pub fn print_aside(text: &str) {
    // There is nowhere left to report a failure to write here.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Says what a long command is doing.
pub fn note(message: &Text, language: Language) {
    to_stderr(terminal::DIM, Phrase("note:", "提示："), message, language);
}

pub fn warn(message: &Text, language: Language) {
    to_stderr(YELLOW, Phrase("warning:", "警告："), message, language);
}

pub fn error(message: &Text, language: Language) {
    to_stderr(RED, Phrase("error:", "错误："), message, language);
}

fn to_stderr(style: anstyle::Style, label: Phrase, message: &Text, language: Language) {
    let (label, gap) = (paint(style, label.get(language)), language.pick(" ", ""));
    let lines: Vec<String> = message.get(language).lines().map(terminal::printable).collect();
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(anstream::stderr(), "{label}{gap}{}", lines.join("\n"));
}
