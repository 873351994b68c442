//! What was wrong with the input. Warnings of lost data are shown, and notes are folded.

use askama::Template;
use indexmap::IndexMap;

use super::{SizeBudget, omission, sentence};
use crate::base::text::{Language, Text, clip, text};
use crate::model::Warning;

const MAX_LINES: usize = 100;
const MAX_FILES: usize = 64;
const LINES_IN_VIEW: usize = 2;

#[derive(Template)]
#[template(path = "shared/warnings.html")]
pub struct Warnings {
    notice: Option<String>,
    shown: Vec<Line>,
    folded: Vec<Line>,
    fold_title: String,
    omission: String,
}

struct Line {
    file: String,
    message: String,
    /// The further files that it is true of, and the words that open their list.
    others: Vec<String>,
    more: String,
}

impl Warnings {
    /// `notice` says that the result is partial. Files with the same message share a line.
    pub fn new(
        notice: Option<Text>,
        warnings: &[Warning],
        language: Language,
        budget: SizeBudget,
    ) -> Self {
        let mut by_message: IndexMap<(bool, &Text), Vec<&str>> = IndexMap::new();
        for Warning { file, message, damage } in warnings {
            by_message.entry((*damage, message)).or_default().push(file);
        }
        by_message.sort_by_cached_key(|(damage, _), _| !damage);
        let line = |((_, message), files): (&(bool, &Text), &Vec<&str>)| {
            let count = files.len() - 1;
            let listed = files[1..].iter().take(budget.of(MAX_FILES)).map(|file| clip(file, 300));
            let rest = omission(count - listed.len(), language);
            Line {
                file: clip(files[0], 300),
                message: sentence(message, language),
                others: listed.chain((!rest.is_empty()).then_some(rest)).collect(),
                more: sentence(
                    &text!("The same in {count} more", "另有 {count} 个同样如此"),
                    language,
                ),
            }
        };
        let mut shown: Vec<_> = by_message.iter().take(budget.of(MAX_LINES)).map(line).collect();
        let damaged = by_message.keys().filter(|(damage, _)| *damage).count();
        let folded = shown.split_off(damaged.min(LINES_IN_VIEW).min(shown.len()));
        let count = by_message.len() - shown.len();
        let fold_title = match shown.is_empty() {
            true => text!("Remarks on the input ({count})", "关于输入的说明（{count}）"),
            false => text!("{count} more", "另有 {count} 条"),
        };
        Self {
            notice: notice.map(|notice| sentence(&notice, language)),
            omission: omission(count - folded.len(), language),
            fold_title: sentence(&fold_title, language),
            shown,
            folded,
        }
    }
}
