//! What `--scale` and `--remove` name.

use std::fmt;

use anyhow::Result;
use wildmatch::WildMatch;

use crate::base::error::usage_error;
use crate::base::text::{Phrase, nearest, text};
use crate::checks::CheckId;

pub struct Change {
    pub selector: Selector,
    /// The new time as a multiple of the old. Zero removes.
    pub factor: f64,
}

pub enum Selector {
    Named(Kind, Pattern),
    /// With a pattern for the English titles of the findings to fix, if not all.
    Check(CheckId, Option<Pattern>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Kernel,
    Collective,
    Host,
    Line,
}

/// It ignores case. `*` stands for any text, and `?` for one character.
pub struct Pattern {
    pub text: String,
    lower_case: WildMatch,
}

const KINDS: [(&str, Kind); 4] = [
    ("kernel", Kind::Kernel),
    ("collective", Kind::Collective),
    ("host", Kind::Host),
    ("line", Kind::Line),
];
const FORMS: Phrase = Phrase(
    "a selector is kernel:GLOB, collective:GLOB, host:GLOB, line:GLOB or check:ID",
    "选择器的写法为 kernel:GLOB、collective:GLOB、host:GLOB、line:GLOB 或 check:ID",
);
const GREATEST_FACTOR: f64 = 1000.0;

impl Change {
    pub fn remove(selector: &str) -> Result<Self> {
        Ok(Self { selector: Selector::parse(selector)?, factor: 0.0 })
    }

    /// From `SELECTOR=FACTOR`.
    pub fn scale(text: &str) -> Result<Self> {
        let parts = text.rsplit_once('=').and_then(|(selector, factor)| {
            let factor =
                factor.trim().parse().ok().filter(|it| (0.0..=GREATEST_FACTOR).contains(it));
            Some((selector, factor?))
        });
        let Some((selector, factor)) = parts else {
            return Err(usage_error(
                text!(
                    "--scale {text:?} does not end in a factor from 0 to {GREATEST_FACTOR}",
                    "--scale {text:?} 的末尾应为 0 到 {GREATEST_FACTOR} 之间的系数"
                ),
                text!(
                    "write SELECTOR=FACTOR: 'kernel:MatMul*=0.5' halves the time of those kernels",
                    "请写成 SELECTOR=FACTOR，如 'kernel:MatMul*=0.5' 表示这些 kernel 的耗时减半"
                ),
            ));
        };
        Ok(Self { selector: Selector::parse(selector)?, factor })
    }
}

impl Selector {
    fn parse(text: &str) -> Result<Self> {
        let (kind, pattern) = text.split_once(':').unwrap_or_default();
        let (kind, pattern) = (kind.trim().to_lowercase(), pattern.trim());
        if kind == "check" {
            let (id, title) =
                pattern.split_once(':').map_or((pattern, None), |it| (it.0, Some(it.1)));
            return Ok(Self::Check(CheckId::parse(id)?, title.map(Pattern::new)));
        }
        match KINDS.iter().find(|(name, _)| *name == kind).filter(|_| !pattern.is_empty()) {
            Some(&(_, kind)) => Ok(Self::Named(kind, Pattern::new(pattern))),
            None => Err(usage_error(
                text!("{text:?} is not a selector", "{text:?} 不是有效的选择器"),
                FORMS,
            )),
        }
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Check(check, None) => write!(out, "check:{check}"),
            Self::Check(check, Some(title)) => write!(out, "check:{check}:{}", title.text),
            Self::Named(kind, pattern) => {
                let name = KINDS.iter().find(|(_, known)| known == kind).map_or("", |it| it.0);
                write!(out, "{name}:{}", pattern.text)
            }
        }
    }
}

impl Pattern {
    fn new(text: &str) -> Self {
        Self { text: text.to_owned(), lower_case: WildMatch::new(&text.to_lowercase()) }
    }

    pub fn matches(&self, name: &str) -> bool {
        !name.is_empty() && self.lower_case.matches(&name.to_lowercase())
    }

    /// The few names that are most like it, the nearest first.
    pub fn nearest(&self, names: impl Iterator<Item = String>) -> Vec<String> {
        const LISTED: usize = 6;
        nearest(&self.text.replace(['*', '?'], ""), names, LISTED)
    }
}
