//! The language of help and errors, which has to be known before the command line is parsed.

use std::ffi::OsString;
use std::ops::Range;

use clap::ValueEnum;

use crate::base::text::Language;

/// That of `-l`, else that of the locale. A request for help loses the flag, so that it also
/// works on commands that have no `-l`.
pub fn choose(arguments: &mut Vec<OsString>) -> Language {
    let ours = arguments.iter().take_while(|it| *it != "--");
    let words = Vec::from_iter(ours.map(|it| it.to_str().unwrap_or_default()));
    let Some((language, place)) = find_flag(&words) else { return Language::from_locale() };
    let subcommand = words.get(if place.start == 1 { place.end } else { 1 });
    if subcommand == Some(&"help") || words.iter().any(|it| matches!(*it, "-h" | "--help")) {
        arguments.drain(place);
    }
    language
}

fn find_flag(words: &[&str]) -> Option<(Language, Range<usize>)> {
    (1..words.len()).find_map(|at| {
        let (value, length) = match words[at] {
            "-l" | "--language" => (*words.get(at + 1)?, 2),
            word => (["--language=", "-l=", "-l"].iter().find_map(|it| word.strip_prefix(it))?, 1),
        };
        Some((Language::from_str(value, true).ok()?, at..at + length))
    })
}
