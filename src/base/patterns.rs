//! The name patterns of a table of rules. They ignore case, and `*` stands for any text.

use wildmatch::WildMatch;

/// Each pattern, after the position of its rule.
pub struct Patterns(Vec<(usize, WildMatch)>);

impl Patterns {
    pub fn new<'a>(patterns: impl Iterator<Item = (usize, &'a String)>) -> Self {
        Self(patterns.map(|(rule, text)| (rule, WildMatch::new(&text.to_lowercase()))).collect())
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
        // Looking for a pattern's words is far quicker than matching it.
        let may_match = |pattern: &WildMatch| {
            pattern.pattern().split(['*', '?']).all(|word| text.contains(word))
        };
        let matches = |(index, pattern): &&(usize, WildMatch)| {
            applies(*index) && may_match(pattern) && pattern.matches(&text)
        };
        self.0.iter().find(matches).map(|&(index, _)| index)
    }
}
