//! The first lines of a report without a base.

use std::cmp::Reverse;

use super::row::Row;
use crate::analysis::{Fault, KernelLimit};
use crate::base::text::{Text, percent, text};
use crate::base::time::Nanos;

/// A fault in a smaller share of the time is only in the table.
const WORTH_TELLING: f64 = 0.01;

/// The rows with a fault that matters: the greatest gain first, an unpriced one counting as half.
pub fn worth_mending(rows: &[Row]) -> Vec<&Row> {
    let matters = |row: &&Row| !row.faults.is_empty() && row.share >= WORTH_TELLING;
    let mut rows = Vec::from_iter(rows.iter().filter(matters));
    rows.sort_by_key(|row| Reverse(row.gain().unwrap_or(row.time.per(2))));
    rows
}

/// `rows` are the costliest first.
pub fn of(rows: &[Row]) -> Text {
    let whole: Nanos = rows.iter().map(|row| row.time).sum();
    let Some(first) = worth_mending(rows).first().copied().or(rows.first()) else {
        return Text::default();
    };
    let (name, median, share) = (first.id.label(), first.median, percent(first.share));
    let place = |subject: Text| match rows.len() {
        1 => text!("{subject} takes {median} a call.", "{subject}单次耗时 {median}。", subject),
        _ => text!(
            "{subject} takes {median} a call, and {share} of the kernel time.",
            "{subject}单次耗时 {median}，占 kernel 总耗时的 {share}。",
            subject
        ),
    };
    let unknown = rows.iter().filter(|row| row.limit == KernelLimit::Unknown);
    let unknown: f64 = unknown.map(|row| row.share).sum();
    let Some(&fault) = first.faults.first() else {
        let place = place(text!("{name}", "{name} "));
        let (limit, share) = (Text::from(first.limit.label()), percent(unknown));
        return match (unknown >= 0.5, first.limit) {
            (true, _) => text!(
                "This capture does not show what limits {share} of the kernel time.",
                "本次采集无法判断 {share} 的 kernel 耗时的瓶颈。"
            )
            .then(place),
            (false, KernelLimit::Unknown) => no_fault().then(place),
            _ => no_fault().then(place).then(text!(
                "Its limit is {limit}.",
                "瓶颈：{limit}。",
                limit
            )),
        };
    };
    let problem = Text::from(fault.label());
    // Fewer and larger calls are the program's to make, so they are no promise about a call.
    let target = first.target.filter(|_| fault != Fault::LaunchBound).map(|target| {
        let gain = percent(first.gain().unwrap_or_default().share_of(whole));
        text!(
            "Without this fault it could take as little as {target}, for {gain} less kernel time.",
            "解决此问题后最好可降到 {target}，kernel 总耗时随之减少 {gain}。"
        )
    });
    text!("{problem}: {name}.", "{problem}：{name}。", problem)
        .then(place(Text::new("It", "")))
        .then(target.unwrap_or_default())
}

fn no_fault() -> Text {
    text!("No fault was found in the costly kernels.", "耗时较多的 kernel 中未发现问题。")
}
