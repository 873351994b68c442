//! What the argument parser prints, in Chinese. The parser itself has English only.

mod help;
mod mistakes;

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{Command, Error};

use crate::base::text::{Language, Text};
use crate::output::console;

/// Prints the help or the mistake that ended the parsing of `arguments`.
pub fn explain(outcome: &Error, command: Command, arguments: &[OsString]) {
    match outcome.kind() {
        // Help that cannot be printed, as into a closed pipe, needs no further word.
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => {
            let _ = console::print(&help::render(command, arguments));
        }
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => {
            console::print_aside(&help::render(command, arguments));
        }
        _ => console::error(&Text::verbatim(mistakes::describe(outcome)), Language::Chinese),
    }
}

/// Replaces the words that the parser puts around our text.
fn translate_frame(text: &str) -> String {
    const WORDS: [(&str, &str); 9] = [
        ("Usage:\x1b[0m ", "用法：\x1b[0m"),
        ("Usage: ", "用法："),
        ("Commands:", "子命令:"),
        ("Arguments:", "参数:"),
        ("Options:", "选项:"),
        ("[OPTIONS]", "[选项]"),
        ("<COMMAND>", "<子命令>"),
        ("[COMMAND]", "[子命令]"),
        // The end of any heading.
        (":\x1b[0m\n", "：\x1b[0m\n"),
    ];
    WORDS.iter().fold(text.to_owned(), |text, (en, zh)| text.replace(en, zh))
}
