//! Results go to stdout; warnings and progress go to stderr. Colour appears only on a terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};

use super::terminal::{self, RED, YELLOW, paint};

/// Prints a result. A reader that has gone, as after `| head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = anstream::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

/// Prints to standard error, while standard output belongs to a program that we run.
pub fn print_aside(text: &str) {
    // There is nowhere left to report a failure to write here.
    let _ = anstream::stderr().write_all(text.as_bytes());
}

/// Says what a long command is doing.
pub fn note(message: impl Display) {
    to_stderr(&paint(terminal::DIM, "note:"), message);
}

pub fn warn(message: impl Display) {
    to_stderr(&paint(YELLOW, "warning:"), message);
}

pub fn error(message: impl Display) {
    to_stderr(&paint(RED, "error:"), message);
}

fn to_stderr(label: &str, message: impl Display) {
    let lines: Vec<String> = message.to_string().lines().map(terminal::printable).collect();
    // There is nowhere left to report a failure to write here.
    let _ = writeln!(anstream::stderr(), "{label} {}", lines.join("\n"));
}

/// A bar over bytes read. It shows only on a terminal, and only once the work has taken a while.
pub struct Progress(ProgressBar);

impl Progress {
    const QUIET_TIME: Duration = Duration::from_millis(300);

    pub fn new(total_bytes: u64) -> Self {
        let template = "reading {wide_bar} {bytes}/{total_bytes}, {eta} left";
        let style = ProgressStyle::with_template(template).expect("the template is constant");
        let bar = ProgressBar::hidden().with_style(style);
        bar.set_length(total_bytes);
        Self(bar)
    }

    pub fn advance(&self, bytes: u64) {
        use io::IsTerminal;
        if self.0.is_hidden() && self.0.elapsed() > Self::QUIET_TIME && io::stderr().is_terminal() {
            self.0.set_draw_target(indicatif::ProgressDrawTarget::stderr());
        }
        self.0.inc(bytes);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
