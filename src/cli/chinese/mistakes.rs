//! A mistake on the command line, worded from the facts that the parser gives about it.

use std::error::Error as _;
use std::num::{IntErrorKind, ParseIntError};

use clap::Error;
use clap::error::{ContextKind, ContextValue, ErrorKind};

use crate::base::error::{HELP, own_words};

pub fn describe(error: &Error) -> String {
    let hints = hints(error).into_iter().map(|hint| format!("{}{hint}", HELP.1));
    let usage = error.get(ContextKind::Usage).map(|it| super::translate_frame(&it.to_string()));
    let usage = usage.map(|it| format!("\n\n{it}")).unwrap_or_default();
    format!("{}{}{usage}\n\n更多用法见 '--help'。", cause(error), String::from_iter(hints))
}

/// A fact with each of its items in quotes. Empty if the error has no such fact.
fn quoted(error: &Error, kind: ContextKind) -> String {
    let items = match error.get(kind) {
        Some(ContextValue::String(one)) => std::slice::from_ref(one),
        Some(ContextValue::Strings(several)) => several,
        _ => &[],
    };
    Vec::from_iter(items.iter().map(|item| format!("'{item}'"))).join("、")
}

fn cause(error: &Error) -> String {
    use ContextKind::{InvalidArg, InvalidSubcommand, InvalidValue, PriorArg};
    let [flag, value, subcommand, prior] =
        [InvalidArg, InvalidValue, InvalidSubcommand, PriorArg].map(|kind| quoted(error, kind));
    match error.kind() {
        ErrorKind::UnknownArgument => format!("无法识别的参数 {flag}"),
        ErrorKind::InvalidSubcommand => format!("没有名为 {subcommand} 的子命令"),
        ErrorKind::MissingSubcommand => format!("{subcommand} 后面缺少子命令"),
        ErrorKind::MissingRequiredArgument => format!("缺少必需的参数 {flag}"),
        ErrorKind::ArgumentConflict if flag == prior => format!("{flag} 只能指定一次"),
        ErrorKind::ArgumentConflict if prior.is_empty() => format!("{flag} 与其他参数冲突"),
        ErrorKind::ArgumentConflict => format!("{flag} 不能与 {prior} 同时使用"),
        ErrorKind::InvalidValue if value == "''" => format!("{flag} 缺少取值"),
        ErrorKind::InvalidValue => format!("{flag} 的取值 {value} 无效"),
        ErrorKind::ValueValidation => format!("{flag} 的取值 {value} 无效：{}", expected(error)),
        ErrorKind::TooManyValues => format!("{flag} 后面多了取值 {value}"),
        ErrorKind::TooFewValues | ErrorKind::WrongNumberOfValues => {
            format!("{flag} 的取值个数不对")
        }
        ErrorKind::InvalidUtf8 => "参数中含有不是 UTF-8 编码的字符".to_owned(),
        other => format!("命令行有误：{other}"),
    }
}

/// What a value parser said: one of ours, or the parser's own for whole numbers.
fn expected(error: &Error) -> String {
    let Some(source) = error.source() else { return String::new() };
    if let Some(words) = own_words(source) {
        return words.zh;
    }
    let said = source.to_string();
    let bounds = said.split_once(" is not in ").and_then(|(_, range)| range.split_once(".."));
    match (bounds, source.downcast_ref().map(ParseIntError::kind)) {
        (Some((least, most)), _) => match most.strip_prefix('=') {
            Some(most) => format!("应为 {least} 到 {most} 之间的整数"),
            None => format!("应为不小于 {least} 的整数"),
        },
        (_, Some(IntErrorKind::Zero)) => "不能为 0".to_owned(),
        (_, Some(IntErrorKind::PosOverflow | IntErrorKind::NegOverflow)) => "超出范围".to_owned(),
        (_, Some(_)) => "应为整数".to_owned(),
        _ => said,
    }
}

fn hints(error: &Error) -> Vec<String> {
    use ContextKind::*;
    let listed = |kind| Some(quoted(error, kind)).filter(|it| !it.is_empty());
    let near = [SuggestedSubcommand, SuggestedArg, SuggestedValue].into_iter().filter_map(listed);
    let valid = [ValidValue, ValidSubcommand].into_iter().filter_map(listed);
    let tips = match error.get(Suggested) {
        Some(ContextValue::StyledStrs(tips)) => &tips[..],
        _ => &[],
    };
    near.map(|it| format!("是否想输入 {it}？"))
        .chain(valid.map(|it| format!("可选值为 {it}")))
        .chain(tips.iter().filter_map(|it| tip(&it.to_string())))
        .collect()
}

/// The parser gives these as finished sentences, with the names in quotes.
fn tip(english: &str) -> Option<String> {
    Some(match english.split('\'').collect::<Vec<_>>()[..] {
        ["to pass ", word, _, form, ""] => format!("如果 '{word}' 是取值而非选项，请写成 '{form}'"),
        ["", flag, " exists"] => format!("是否想输入 '{flag}'？"),
        ["subcommand ", name, ..] => format!("如需使用子命令 '{name}'，请去掉它前面的 '--'"),
        _ => return None,
    })
}
