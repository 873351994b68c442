//! What the HTML pages share. Each component is a template under `templates/shared`, which escapes
//! every value; so a component, and nothing else, may go into a page as it is.

mod plot;
mod table;
mod timeline;
mod warnings;

use anyhow::Result;
use askama::filters::HtmlSafe;

pub use self::plot::{Axis, Dot, Note, Plot, Shape, rectangle};
pub use self::table::DataTable;
pub use self::timeline::{Clock, Highlight, Highlights, Timeline};
pub use self::warnings::Warnings;
pub use crate::base::text::bind_units;
use crate::base::text::{Language, Text, clip, text};

impl HtmlSafe for DataTable {}
impl HtmlSafe for Plot {}
impl HtmlSafe for Timeline {}
impl HtmlSafe for Warnings {}

/// A page is mailed and attached to tickets, so it stays under this whatever the input.
const MAX_BYTES: usize = 3_000_000;
const SENTENCE_LENGTH: usize = 1200;

/// How much of its longest lists a page may show.
#[derive(Clone, Copy)]
pub struct SizeBudget {
    halvings: u32,
}

impl SizeBudget {
    /// At most `full`, and at least one.
    pub fn of(self, full: usize) -> usize {
        (full >> self.halvings).max(1)
    }
}

/// Renders a page again with half the budget until it is small enough. Real inputs need one pass.
pub fn fit(render: impl Fn(SizeBudget) -> Result<String>) -> Result<String> {
    let mut budget = SizeBudget { halvings: 0 };
    loop {
        let page = render(budget)?;
        if page.len() < MAX_BYTES || budget.halvings == usize::BITS - 1 {
            return Ok(page);
        }
        budget.halvings += 1;
    }
}

/// Prose for a page. It may quote a name, which may be of any length.
pub fn sentence(text: &Text, language: Language) -> String {
    clip(text.get(language), SENTENCE_LENGTH)
}

/// A summary's first sentence, and the rest.
pub fn headline(summary: &Text, language: Language) -> [String; 2] {
    let (summary, stop) = (sentence(summary, language), language.pick(". ", "。"));
    let (first, rest) =
        summary.split_at(summary.find(stop).map_or(summary.len(), |at| at + stop.len()));
    [bind_units(first.trim_end()), rest.to_owned()]
}

/// JSON for a `script` element, which no text in it can end.
pub fn script_data(data: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string(data)?.replace('<', "\\u003c"))
}

/// A share as a CSS length.
pub fn css_percent(share: f64) -> String {
    format!("{}%", crate::base::stats::round_to(100.0 * share, 2))
}

/// An entry of a legend: a class that sets a tone, and what it stands for.
pub struct Key {
    pub class: String,
    pub label: String,
}

impl Key {
    pub fn new(class: impl Into<String>, label: impl Into<String>) -> Self {
        Self { class: class.into(), label: label.into() }
    }
}

/// The line under a list that is cut.
pub fn omission(count: usize, language: Language) -> String {
    let line = text!("… and {count} more", "……另有 {count} 项");
    if count == 0 { String::new() } else { sentence(&line, language) }
}
