//! Spellings of flags and values that the argument parser does not know.

use std::ffi::{OsStr, OsString};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;
use std::str::FromStr;
use std::time::Duration;

use crate::base::text::{Text, text};
use crate::base::time::{Nanos, parse_micros};

/// The Python tool's flags of one dash and two letters.
const TWO_LETTER_FLAGS: [(&str, &str); 5] = [
    ("-bp", "--benchmark-profiling-path"),
    ("-cv", "--cann-version"),
    ("-tv", "--torch-version"),
    ("-pt", "--profiling-type"),
    ("-H", "--help"),
];

/// Rewrites `--a_b` as `--a-b` and expands two-letter flags. Values are left alone, and so is
/// everything after `--`.
pub fn normalize(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut verbatim = false;
    let rewrite = |argument: OsString| {
        verbatim |= argument == "--";
        if verbatim { argument } else { respell(&argument).unwrap_or(argument) }
    };
    arguments.into_iter().map(rewrite).collect()
}

/// A time such as `20ms`, `1.5s` or `1h30m`. A bare number is in `default_unit`.
pub fn duration(text: &str, default_unit: &str) -> Option<Duration> {
    // Each unit as a power of ten of microseconds.
    const UNITS: [(&str, i32); 5] = [("ns", -3), ("us", 0), ("µs", 0), ("ms", 3), ("s", 6)];
    let in_unit = |&(unit, power): &(&str, i32)| {
        let number = text.strip_suffix(unit).or((unit == default_unit).then_some(text))?.trim();
        // Parsing the digits keeps every nanosecond of a time since the epoch.
        match parse_micros(format!("{number}e{power}").as_bytes()) {
            Some(nanos) => Some(Duration::from_nanos(nanos.try_into().ok()?)),
            None => {
                let seconds = number.parse::<f64>().ok()? * 10_f64.powi(power - 6);
                Duration::try_from_secs_f64(seconds).ok()
            }
        }
    };
    let in_words = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    UNITS.iter().find_map(in_unit).or_else(in_words)
}

/// The same, where a bare number is in microseconds.
pub fn time(text: &str) -> Result<Nanos, Text> {
    let nanos = duration(text, "us").and_then(|time| time.as_nanos().try_into().ok());
    nanos.map(Nanos).ok_or(text!(
        "expected a time such as 500us, 20ms or 1.5s",
        "应为时间，如 500us、20ms 或 1.5s"
    ))
}

/// `3`, or `3-5`. Reports print ranges with an en dash, and users paste them.
pub fn range<N: FromStr + PartialOrd>(text: &str) -> Option<RangeInclusive<N>> {
    let (first, last) = text.split_once(['-', '–']).unwrap_or((text, text));
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|range| !range.is_empty())
}

pub fn ranks(text: &str) -> Option<RangeInclusive<u32>> {
    const MOST_RANKS: u32 = 1 << 20;
    range::<u32>(text).filter(|ranks| ranks.end() - ranks.start() < MOST_RANKS)
}

pub fn rank_range(text: &str) -> Result<RangeInclusive<u32>, Text> {
    ranks(text).ok_or(text!("write ranks as 0,4-7", "rank 请写成 0,4-7 的形式"))
}

/// The value may be a path that is not UTF-8.
fn respell(argument: &OsStr) -> Option<OsString> {
    let bytes = argument.as_bytes();
    let (flag, value) = bytes.split_at(memchr::memchr(b'=', bytes).unwrap_or(bytes.len()));
    let flag = str::from_utf8(flag).ok()?;
    let mut respelled = OsString::from(if flag.starts_with("--") {
        flag.replace('_', "-")
    } else {
        TWO_LETTER_FLAGS.iter().find(|(short, _)| *short == flag)?.1.to_owned()
    });
    respelled.push(OsStr::from_bytes(value));
    Some(respelled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_may_have_any_unit_or_none() {
        let nanos = |text, unit| duration(text, unit).map(|time| time.as_nanos());
        assert_eq!(nanos("1736412474714258.991", "us"), Some(1_736_412_474_714_258_991));
        assert_eq!(nanos("1.5e3", "us"), Some(1_500_000));
        for text in ["90", "9e1", "90 s", "90000ms", "90000000µs", "1.5m", "1m30s", "PT90S"] {
            assert_eq!(nanos(text, "s"), Some(90_000_000_000), "{text}");
        }
        for text in ["", "s", "-1", "-1m", "inf", "5 parsecs"] {
            assert_eq!(nanos(text, "s"), None, "{text}");
        }
    }

    #[test]
    fn flags_are_respelled_and_values_are_not() {
        let given = ["--output_path=a_b", "-cv", "8.0.0", "-d", "x_y", "--", "--keep_this", "-bp"];
        let wanted = [
            "--output-path=a_b",
            "--cann-version",
            "8.0.0",
            "-d",
            "x_y",
            "--",
            "--keep_this",
            "-bp",
        ];
        assert_eq!(normalize(given.map(OsString::from)), wanted);
    }
}
