//! Chinese for the two things in a finding that are kept in English alone, as programs read them:
//! the comments in its snippet, and the keys of its facts.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::Finding;
use crate::base::text::Language;

#[derive(Deserialize)]
struct Glossary {
    comments: BTreeMap<String, String>,
    facts: BTreeMap<String, String>,
}

static GLOSSARY: LazyLock<Glossary> =
    LazyLock::new(|| toml::from_str(include_str!("glossary.toml")).expect("a test reads it"));

fn comment(english: &str) -> Option<String> {
    GLOSSARY.comments.iter().find_map(|(pattern, chinese)| match pattern.split_once('*') {
        Some((start, end)) => {
            Some(chinese.replace('*', english.strip_prefix(start)?.strip_suffix(end)?))
        }
        None => (pattern == english).then(|| chinese.clone()),
    })
}

fn translated(snippet: &str) -> String {
    let line = |line: &str| {
        let (code, english) = line.split_once("# ")?;
        Some(format!("{code}# {}", comment(english)?))
    };
    Vec::from_iter(snippet.lines().map(|it| line(it).unwrap_or_else(|| it.to_owned()))).join("\n")
}

impl Finding {
    pub fn snippet_in(&self, language: Language) -> Option<String> {
        self.snippet.as_deref().map(language.pick::<fn(&str) -> String>(str::to_owned, translated))
    }
}

/// The vendor's names of counters stay as they are.
pub fn fact_label(key: &str, language: Language) -> &str {
    language.pick(None, GLOSSARY.facts.get(key)).map_or(key, String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::text::is_han;
    use crate::config::Config;

    #[test]
    fn every_comment_in_an_engines_options_has_its_chinese() {
        let config = Config::load(None).unwrap();
        let options = config.engine.iter().flat_map(|engine| engine.options.values());
        let lines = options.map(|it| translated(it)).collect::<Vec<_>>().join("\n");
        let comments = Vec::from_iter(lines.lines().filter(|line| line.contains("# ")));
        assert!(comments.len() > 15);
        assert_eq!(Vec::from_iter(comments.iter().filter(|it| !it.contains(is_han))), [&""; 0]);
    }

    #[test]
    fn code_and_unknown_comments_stay() {
        let snippet = "# Add to torch.profiler.profile():\nx = 1  # mine";
        assert_eq!(translated(snippet), "# 在 torch.profiler.profile() 中加入：\nx = 1  # mine");
    }
}
