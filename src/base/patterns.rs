//! The name patterns of a table of rules. They ignore case, and `*` stands for any text.

use wildmatch::WildMatch;

pub struct Patterns(Vec<Pattern>);

struct Pattern {
    /// The position of its rule.
    rule: usize,
    glob: WildMatch,
    /// Those of its words.
    pairs: u128,
}

/// A bit for each pair of neighbouring bytes. A text has all the bits of any part of it.
fn pairs(text: &str) -> u128 {
    let bit = |pair: &[u8]| (u32::from(pair[0]) * 29 + u32::from(pair[1])) % u128::BITS;
    text.as_bytes().windows(2).fold(0, |bits, pair| bits | 1 << bit(pair))
}

impl Patterns {
    pub fn new<'a>(patterns: impl Iterator<Item = (usize, &'a String)>) -> Self {
        let pattern = |(rule, text): (usize, &String)| {
            let text = text.to_lowercase();
            let pairs = text.split(['*', '?']).fold(0, |bits, word| bits | pairs(word));
            Pattern { rule, glob: WildMatch::new(&text), pairs }
        };
        Self(patterns.map(pattern).collect())
    }

    /// Each pattern is a rule of its own.
    pub fn of_list(patterns: &[String]) -> Self {
        Self::new(patterns.iter().enumerate())
    }

    pub fn matches(&self, text: &str) -> bool {
        self.first_rule(text, |_| true).is_some()
    }

    /// The position of the first rule that applies and has a pattern for `text`.
    pub fn first_rule(&self, text: &str, applies: impl Fn(usize) -> bool) -> Option<usize> {
        let text = text.to_lowercase();
        let present = pairs(&text);
        // Each test is far quicker than the next.
        let matches = |it: &&Pattern| {
            it.pairs & !present == 0
                && applies(it.rule)
                && it.glob.pattern().split(['*', '?']).all(|word| text.contains(word))
                && it.glob.matches(&text)
        };
        self.0.iter().find(matches).map(|it| it.rule)
    }
}
