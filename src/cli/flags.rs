//! Spellings of flags that the argument parser has no notion of.

use std::ffi::OsString;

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
        argument.to_str().filter(|_| !verbatim).and_then(respell).map_or(argument, OsString::from)
    };
    arguments.into_iter().map(rewrite).collect()
}

fn respell(argument: &str) -> Option<String> {
    let (flag, value) = argument.split_at(argument.find('=').unwrap_or(argument.len()));
    if flag.starts_with("--") {
        return Some(flag.replace('_', "-") + value);
    }
    let (_, long) = TWO_LETTER_FLAGS.iter().find(|(short, _)| *short == flag)?;
    Some(format!("{long}{value}"))
}

#[cfg(test)]
mod tests {
    use super::*;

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
