//! Cuts the line of `--agent` to a size that fits an agent's context. Every field stays: lists get
//! shorter and texts are cut, the least useful first, until the line is small enough.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::base::text::clip;

const ONE_RANK_BYTES: usize = 19_900;
const FURTHER_RANK_BYTES: usize = 8_000;
const PROSE: [&str; 9] =
    ["summary", "title", "detail", "advice", "snippet", "hidden_by", "reason", "message", "source"];

/// `in_order` are the positions of the findings, the most important first.
pub fn fit(line: &mut Value, in_order: &[usize]) {
    let profiles = items(line.pointer_mut("/report/profiles")).count();
    let budget = ONE_RANK_BYTES + FURTHER_RANK_BYTES * profiles.saturating_sub(1);
    let planned = items(line.pointer_mut("/report/plan")).count();
    let minor = in_order.get(planned.max(1)..).unwrap_or_default();
    let cuts: [&dyn Fn(&mut Value); 12] = [
        &|line| cut_lists(line, Lengths { evidence: 5, frames: 8, rows: 20, text: 400 }),
        &|line| cut_lists(line, Lengths { evidence: 3, frames: 4, rows: 8, text: 200 }),
        &|line| minor.iter().for_each(|&at| cut_evidence(finding(line, at), 1, 0)),
        &|line| cut_lists(line, Lengths { evidence: 2, frames: 2, rows: 3, text: 120 }),
        &keep_checks_that_did_not_run,
        &|line| minor.iter().for_each(|&at| cut_to_title(finding(line, at))),
        &|line| cut_problems(line, minor, 80),
        &|line| cut_lists(line, Lengths { evidence: 1, frames: 2, rows: 3, text: 80 }),
        &|line| drop_findings(line, minor, budget),
        &|line| cut_problems(line, in_order, 40),
        &|line| cut_lists(line, Lengths { evidence: 1, frames: 0, rows: 1, text: 40 }),
        &|line| clip_fields(&mut line["report"], &PROSE, 60),
    ];
    for cut in cuts {
        if size(line) <= budget {
            return;
        }
        cut(line);
    }
}

fn size(value: &Value) -> usize {
    value.to_string().len()
}

#[derive(Clone, Copy)]
struct Lengths {
    evidence: usize,
    frames: usize,
    /// Of steps, parts of the critical path, kernels and the like.
    rows: usize,
    /// Of a name.
    text: usize,
}

fn finding(line: &mut Value, position: usize) -> &mut Value {
    &mut line["report"]["findings"][position]
}

fn items(list: Option<&mut Value>) -> impl Iterator<Item = &mut Value> {
    list.and_then(Value::as_array_mut).into_iter().flatten()
}

/// Returns how many items went.
fn truncate(list: Option<&mut Value>, length: usize) -> u64 {
    let Some(list) = list.and_then(Value::as_array_mut) else { return 0 };
    list.drain(length.min(list.len())..).count() as u64
}

fn add(count: &mut Value, more: u64) {
    *count = json!(count.as_u64().unwrap_or(0) + more);
}

/// Cuts the list at a JSON pointer, and counts what went in `omitted`.
fn shorten(line: &mut Value, pointer: &str, length: usize) {
    let gone = truncate(line.pointer_mut(pointer), length);
    if gone > 0 {
        let is_name = |part: &&str| !part.is_empty() && part.parse::<usize>().is_err();
        add(
            &mut line["omitted"][Vec::from_iter(pointer.split('/').filter(is_name)).join(".")],
            gone,
        );
    }
}

fn cut_lists(line: &mut Value, lengths: Lengths) {
    const OF_PROFILE: [&str; 8] = [
        "steps",
        "top_kernels",
        "step_groups",
        "model/parts",
        "model/by_layer",
        "model/unlike_layers",
        "serving/latency_by_batch",
        "serving/kinds",
    ];
    for profile in 0..items(line.pointer_mut("/report/profiles")).count() {
        for list in OF_PROFILE {
            shorten(line, &format!("/report/profiles/{profile}/{list}"), lengths.rows);
        }
    }
    for list in ["/report/critical_path", "/report/warnings"] {
        shorten(line, list, lengths.rows.max(3));
    }
    for finding in items(line.pointer_mut("/report/findings")) {
        cut_evidence(finding, lengths.evidence, lengths.frames);
    }
    // The names of C++ kernels run to thousands of characters.
    let names = ["name", "type", "example", "kernel", "kernels", "facts"];
    clip_fields(&mut line["report"], &names, lengths.text);
    // A frame is of use only with its line, which is near its end.
    clip_fields(&mut line["report"], &["source", "stack", "operator"], 300);
}

fn cut_evidence(finding: &mut Value, rows: usize, frames: usize) {
    let gone = truncate(finding.get_mut("evidence"), rows);
    add(&mut finding["evidence_omitted"], gone);
    for row in items(finding.get_mut("evidence")) {
        truncate(row.get_mut("stack"), frames);
    }
}

/// Its detail and advice are in the sheet `problems`, and its command shows the evidence.
fn cut_to_title(finding: &mut Value) {
    cut_evidence(finding, 0, 0);
    (finding["detail"], finding["advice"], finding["snippet"]) =
        (json!(""), json!([]), Value::Null);
    if let Some(commands) = finding.get_mut("commands") {
        (commands["calls"], commands["what_if"]) = (Value::Null, Value::Null);
    }
}

/// What could not be checked must never read as healthy. The findings say which checks fired.
fn keep_checks_that_did_not_run(line: &mut Value) {
    let Some(checks) = line["report"]["checks"].as_array_mut() else { return };
    let gone =
        checks.extract_if(.., |it| it["status"] == "clean" || it["status"] == "fired").count();
    add(&mut line["omitted"]["report.checks"], gone as u64);
}

/// The last of `minor` go first. The plan names findings by position, so it is numbered anew.
fn drop_findings(line: &mut Value, minor: &[usize], budget: usize) {
    const COUNT_BYTES: usize = 32;
    let (mut left, mut gone) = (size(line) + COUNT_BYTES, BTreeSet::new());
    for &position in minor.iter().rev() {
        if left > budget {
            left -= size(finding(line, position));
            gone.insert(position);
        }
    }
    let findings = items(line.pointer_mut("/report/findings")).map(Value::take).enumerate();
    line["report"]["findings"] =
        findings.filter(|it| !gone.contains(&it.0)).map(|it| it.1).collect();
    for entry in items(line.pointer_mut("/report/plan")) {
        let position = entry["finding"].as_u64().unwrap_or(0) as usize;
        entry["finding"] = json!(position - gone.range(..position).count());
    }
    add(&mut line["omitted"]["report.findings"], gone.len() as u64);
}

/// The first sheet has a row for each finding.
fn cut_problems(line: &mut Value, positions: &[usize], length: usize) {
    let Some(sheet) = line["message"].as_object_mut().and_then(|it| it.values_mut().next()) else {
        return;
    };
    for (_, row) in items(sheet.get_mut("data")).enumerate().filter(|it| positions.contains(&it.0))
    {
        clip_texts(row, length);
    }
}

/// Clips all text under these keys, at any depth.
fn clip_fields(value: &mut Value, keys: &[&str], length: usize) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| clip_fields(it, keys, length)),
        Value::Object(fields) => {
            fields.iter_mut().for_each(|(key, it)| match keys.contains(&key.as_str()) {
                true => clip_texts(it, length),
                false => clip_fields(it, keys, length),
            })
        }
        _ => {}
    }
}

fn clip_texts(value: &mut Value, length: usize) {
    match value {
        Value::String(text) if text.chars().count() > length => *text = clip(text, length),
        Value::Array(items) => items.iter_mut().for_each(|it| clip_texts(it, length)),
        Value::Object(fields) => fields.values_mut().for_each(|it| clip_texts(it, length)),
        _ => {}
    }
}
