//! `--help` in Chinese: the same commands, with each text looked up in `help.toml`.

use std::collections::BTreeMap;
use std::ffi::OsString;

use clap::{Arg, Command};

type Lookup<'a> = &'a mut dyn FnMut(&str) -> String;

/// The help that `arguments` ask for.
pub fn render(command: Command, arguments: &[OsString]) -> String {
    let table = table();
    let mut lookup = |english: &str| look_up(&table, english).map_or(english.into(), |it| it.1);
    let help = translate(command, &mut lookup).try_get_matches_from(arguments).err();
    help.map(|it| super::translate_frame(&it.render().ansi().to_string())).unwrap_or_default()
}

fn table() -> BTreeMap<String, String> {
    toml::from_str(include_str!("help.toml")).expect("the table is constant")
}

/// The key that was used, and the Chinese. The key `Words: {}` stands for any list after the words.
fn look_up(table: &BTreeMap<String, String>, english: &str) -> Option<(String, String)> {
    if let Some(chinese) = table.get(english) {
        return Some((english.to_owned(), chinese.clone()));
    }
    let (words, list) = english.split_once(": ")?;
    let key = format!("{words}: {{}}");
    let chinese = table.get(&key)?.replace("{}", list);
    Some((key, chinese))
}

fn translate(mut command: Command, lookup: Lookup) -> Command {
    // This adds the parser's own `--help`, `--version` and `help`, at every level.
    command.build();
    translate_command(command, lookup)
}

fn translate_command(mut command: Command, lookup: Lookup) -> Command {
    if let Some(about) = command.get_about().map(ToString::to_string) {
        command = command.about(lookup(&about));
    }
    if let Some(about) = command.get_long_about().map(ToString::to_string) {
        command = command.long_about(lookup(&about));
    }
    if let Some(after) = command.get_after_help().map(ToString::to_string) {
        command = command.after_help(lookup(&after));
    }
    command
        .mut_args(|flag| translate_flag(flag, lookup))
        .mut_subcommands(|below| translate_command(below, lookup))
}

/// The parser's notes on defaults and values are English, so ours take their place.
fn translate_flag(mut flag: Arg, lookup: Lookup) -> Arg {
    if let Some(heading) = flag.get_help_heading().map(&mut *lookup) {
        flag = flag.help_heading(heading);
    }
    let short = flag.get_help().map(|it| lookup(&it.to_string())).unwrap_or_default();
    let long = flag.get_long_help().map(|it| lookup(&it.to_string()));
    if !flag.get_action().takes_values() {
        return long.into_iter().fold(flag.help(short), Arg::long_help);
    }
    let mut values = flag.get_possible_values();
    values.retain(|value| !value.is_hide_set());
    let defaults = Vec::from_iter(flag.get_default_values().iter().map(|it| it.to_string_lossy()));
    let default = note("默认", &defaults.join(","));
    let names = Vec::from_iter(values.iter().map(|value| value.get_name()));
    let names = note("可选值", &names.join(", "));
    if values.iter().any(|value| value.get_help().is_some()) {
        let lines = values.iter().map(|value| match value.get_help() {
            Some(help) => format!("\n- {}：{}", value.get_name(), lookup(&help.to_string())),
            None => format!("\n- {}", value.get_name()),
        });
        let (lines, about) = (String::from_iter(lines), long.as_ref().unwrap_or(&short));
        flag = flag.long_help(format!("{about}{default}\n\n可选值：{lines}"));
    } else if let Some(long) = long {
        flag = flag.long_help(format!("{long}{default}{names}"));
    }
    let help = format!("{short}{default}{names}");
    flag.help(help.trim_start().to_owned()).hide_default_value(true).hide_possible_values(true)
}

fn note(label: &str, content: &str) -> String {
    if content.is_empty() { String::new() } else { format!(" [{label}：{content}]") }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use clap::CommandFactory;

    use super::*;
    use crate::base::text::is_han;

    #[test]
    fn every_text_has_its_chinese_and_every_translation_is_used() {
        let table = table();
        let mut unused = BTreeSet::from_iter(table.keys().cloned());
        let mut missing = BTreeSet::new();
        translate(crate::cli::Cli::command(), &mut |english| {
            match look_up(&table, english) {
                Some((key, chinese)) if chinese.contains(is_han) => unused.remove(&key),
                _ => missing.insert(english.to_owned()),
            };
            String::new()
        });
        assert!(
            missing.is_empty() && unused.is_empty(),
            "src/cli/chinese/help.toml lacks {missing:#?}\nand no longer needs {unused:#?}"
        );
    }
}
