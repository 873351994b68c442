//! Prose in English and Chinese. Results carry both, and an output picks one.

use std::borrow::Cow;

use clap::ValueEnum;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Language {
    #[value(name = "en")]
    English,
    #[value(name = "cn", alias = "zh")]
    Chinese,
}

impl Language {
    /// Chinese if the locale is `zh*`, else English.
    pub fn from_locale() -> Self {
        let variables = ["LC_ALL", "LC_MESSAGES", "LANG"].map(std::env::var);
        match variables.into_iter().flatten().find(|value| !value.is_empty()) {
            Some(locale) if locale.starts_with("zh") => Self::Chinese,
            _ => Self::English,
        }
    }

    pub fn pick<T>(self, en: T, zh: T) -> T {
        match self {
            Self::English => en,
            Self::Chinese => zh,
        }
    }

    /// The value of HTML's `lang` attribute.
    pub fn tag(self) -> &'static str {
        self.pick("en", "zh-CN")
    }
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, schemars::JsonSchema,
)]
#[schemars(with = "String", description = "Prose in the language of `--language`.")]
pub struct Text {
    pub en: String,
    pub zh: String,
}

impl Text {
    pub fn new(en: impl Into<String>, zh: impl Into<String>) -> Self {
        Self { en: en.into(), zh: zh.into() }
    }

    /// Text that no language changes, such as a kernel's name.
    pub fn verbatim(text: impl Into<String>) -> Self {
        let text = text.into();
        Self::new(text.clone(), text)
    }

    pub fn get(&self, language: Language) -> &str {
        language.pick(&self.en, &self.zh)
    }

    /// The parts of one sentence, separated by semicolons.
    pub fn clauses(parts: impl IntoIterator<Item = Self>) -> Self {
        let (en, zh): (Vec<_>, Vec<_>) = parts.into_iter().map(|it| (it.en, it.zh)).unzip();
        Self::new(en.join("; "), zh.join("；"))
    }

    /// Appends another sentence.
    pub fn then(self, next: Self) -> Self {
        let space = if self.en.is_empty() || next.en.is_empty() { "" } else { " " };
        Self::new(self.en + space + &next.en, self.zh + &next.zh)
    }
}

/// Constant text: English, then Chinese.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phrase(pub &'static str, pub &'static str);

impl Phrase {
    pub fn get(self, language: Language) -> &'static str {
        language.pick(self.0, self.1)
    }
}

impl From<Phrase> for Text {
    fn from(phrase: Phrase) -> Self {
        Self::new(phrase.0, phrase.1)
    }
}

/// Builds a [`Text`] from two format strings. Arguments that are themselves [`Text`] follow by
/// name, and each string gets its own language of them: `text!("in {place}", "在{place}", place)`.
macro_rules! text {
    ($en:literal, $zh:literal $(, $nested:ident)* $(,)?) => {
        $crate::base::text::Text::new(
            format!($en $(, $nested = $nested.en)*),
            $crate::base::text::space_seams(format!(
                $zh $(, $nested = format_args!("\u{fdd0}{}\u{fdd0}", $nested.zh))*
            )),
        )
    };
}
pub(crate) use text;

pub fn is_han(letter: char) -> bool {
    ('\u{4e00}'..='\u{9fff}').contains(&letter)
}

/// Chinese has a space between its characters and Latin ones. Whether a nested text needs one
/// depends on that text, so [`text!`] marks its edges with a noncharacter.
pub fn space_seams(text: String) -> String {
    const SEAM: char = '\u{fdd0}';
    let join = |mut all: String, part: &str| {
        let sides = all.chars().next_back().zip(part.chars().next());
        let differ = |(a, b): (char, char)| is_han(a) && b.is_ascii_alphanumeric();
        if sides.is_some_and(|(a, b)| differ((a, b)) || differ((b, a))) {
            all.push(' ');
        }
        all + part
    };
    if text.contains(SEAM) { text.split(SEAM).fold(String::new(), join) } else { text }
}

/// `0.618` as `62%`, and `0.0214` as `2.1%`.
pub fn percent(share: f64) -> String {
    let decimals = usize::from(share != 0.0 && share.abs() < 0.0995);
    format!("{:.decimals$}%", share * 100.0)
}

/// `512.0 MiB`, `3.50 GiB`.
pub fn byte_size(bytes: u64) -> String {
    let mebibytes = bytes as f64 / f64::from(1 << 20);
    if mebibytes >= 1024.0 {
        format!("{:.2} GiB", mebibytes / 1024.0)
    } else {
        format!("{mebibytes:.1} MiB")
    }
}

/// An English count: `1 step`, `3 steps`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Replaces control characters, so that a name from a file cannot steer the terminal.
pub fn printable(text: &str) -> String {
    let replace = |c: char| match c {
        '\t' | '\n' | '\r' => ' ',
        c if c.is_control() => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().map(replace).collect()
}

/// Writes each byte that is not UTF-8 as `%XX`, so that different names stay different.
pub fn escape_invalid(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
    }
    text.into()
}

/// Puts a no-break space between each time and its unit.
pub fn bind_units(text: &str) -> String {
    let mut bound = String::with_capacity(text.len());
    for word in text.split(' ') {
        let unit = word.split(|c: char| !c.is_alphabetic()).next();
        let binds = bound.ends_with(|c: char| c.is_ascii_digit())
            && matches!(unit, Some("s" | "ms" | "µs"));
        bound.extend((!bound.is_empty()).then_some(if binds { '\u{a0}' } else { ' ' }));
        bound.push_str(word);
    }
    bound
}

/// A path as one word of a shell command.
pub fn shell_word(path: &std::path::Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), Into::into)
}

/// At most `length` characters, ending in `…` if there were more, and none of them a control.
pub fn clip(text: &str, length: usize) -> String {
    let cut = (text.len() > length).then(|| text.char_indices().nth(length)).flatten();
    let end = cut.map_or(text.len(), |(end, _)| end);
    let kept = &text[..end];
    let mut clipped = match kept.bytes().all(|byte| (b' '..=b'~').contains(&byte)) {
        true => kept.to_owned(),
        false => printable(kept),
    };
    if end < text.len() {
        clipped.pop();
        clipped.push('…');
    }
    clipped
}

/// The `count` names that are most like `wanted`, the nearest first.
pub fn nearest(wanted: &str, names: impl Iterator<Item = String>, count: usize) -> Vec<String> {
    let wanted = wanted.to_lowercase();
    let similarity = |name: &str| {
        let name = name.to_lowercase();
        f64::from(name.contains(&wanted)) + strsim::jaro_winkler(&name, &wanted)
    };
    let names = std::collections::BTreeSet::from_iter(names.filter(|name| !name.is_empty()));
    let mut names = Vec::from_iter(names.into_iter().map(|name| (similarity(&name), name)));
    names.sort_by(|a, b| b.0.total_cmp(&a.0));
    names.into_iter().take(count).map(|(_, name)| name).collect()
}

/// Sorted numbers as ranges: `0-6, 8, 10-15`.
pub fn ranges<N: Copy + Into<i64>>(sorted: &[N]) -> String {
    let runs = sorted.chunk_by(|&a, &b| a.into().checked_add(1) == Some(b.into()));
    let range = |run: &[N]| match (run[0].into(), run[run.len() - 1].into()) {
        (first, last) if first == last => first.to_string(),
        (first, last) => format!("{first}-{last}"),
    };
    runs.map(range).collect::<Vec<_>>().join(", ")
}

/// The same for a title. A long list ends in `…` and its length: `3, 19, 35, 51, … (64)`.
pub fn few_ranges<N: Copy + Into<i64>>(sorted: &[N]) -> String {
    const MOST: usize = 6;
    let all = ranges(sorted);
    match all.match_indices(", ").map(|it| it.0).take(MOST).collect::<Vec<_>>()[..] {
        [_, _, _, cut, _, _] => format!("{}, … ({})", &all[..cut], sorted.len()),
        _ => all,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_long_list_of_ranges_is_cut() {
        assert_eq!(few_ranges(&[0, 1, 2, 4, 6, 8, 10, 12]), "0-2, 4, 6, 8, 10, 12");
        assert_eq!(few_ranges(&[0, 1, 2, 4, 6, 8, 10, 12, 14]), "0-2, 4, 6, 8, … (9)");
    }

    #[test]
    fn nested_text_follows_the_language() {
        let (place, rank) = (Text::new("the host", "主机"), 5);
        let sentence = text!("rank {rank} on {place}", "{place}上的 rank {rank}", place);
        assert_eq!(sentence, Text::new("rank 5 on the host", "主机上的 rank 5"));
    }
}
