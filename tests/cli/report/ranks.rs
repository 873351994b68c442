//! One choice of rank for the whole page, and the links that make it.

use serde_json::json;

use super::Written;
use super::browser::Browser;
use crate::cluster_support::traced;
use crate::support::reference;
use crate::synthetic::Kernel;

/// Rank 1 of 16 is slow, for a sort and a poor matrix product.
fn slow_job() -> Written {
    let product = Kernel::cube("MatMulV2", 9_000.0).shapes("1024,1024;1024,1024", "1024,1024");
    let job = traced(16, 17_000.0, |job| {
        job.run("aten::sort", &Kernel::vector("Sort", 8_000.0)).run("aten::mm", &product);
    });
    Written::advised(job.path())
}

/// The ranks whose panels are displayed, each once.
fn shown(browser: &mut Browser) -> Vec<String> {
    let mut labels = browser.texts(".profiles > section > h3:first-child");
    assert!(labels.len() >= 5, "{labels:?}");
    labels.dedup();
    labels
}

fn choose(browser: &mut Browser, label: &str) {
    browser.eval(&format!(
        "const choice = $('#profile');
         choice.value = [...choice.options].find((it) => it.text == {}).value;
         choice.onchange()",
        json!(label)
    ));
    assert_eq!(shown(browser), [label]);
}

#[test]
fn every_link_of_a_finding_opens_the_rank_that_it_speaks_of() {
    let (mut browser, written) = (Browser::start(), slow_job());
    browser.open(&written.page());
    assert_eq!(shown(&mut browser), ["rank 1"]);
    browser.eval("document.querySelectorAll('details').forEach((it) => (it.open = true))");
    let of_rank_1 = written.json["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["ranks"] == json!([1]) || it["check"] == "slow_rank");
    let mut kinds = std::collections::BTreeSet::new();
    for finding in of_rank_1 {
        let links = format!(
            "[...$$('.finding').find((it) => it.querySelector('h3').innerText.replaceAll('\\u00a0', ' ').endsWith({})).querySelectorAll('a[href^=\"#\"]')]",
            finding["title"]
        );
        for at in 0..browser.eval(&format!("{links}.length")).as_u64().unwrap() {
            choose(&mut browser, "rank 0");
            let target = browser.eval(&format!(
                "const link = {links}[{at}]; link.click(); link.hash + link.matches('td a')"
            ));
            assert_eq!(shown(&mut browser), ["rank 1"], "{target} of {}", finding["title"]);
            kinds.insert(target.as_str().unwrap().to_owned());
        }
    }
    for kind in ["#timelinefalse", "#timelinetrue", "#ranksfalse"] {
        assert!(kinds.contains(kind), "no {kind} in {kinds:?}");
    }
    choose(&mut browser, "rank 0");
    browser.click("#finding-1 td a", "aclnnSort");
    assert!(browser.text(".range").starts_with("24.0 ms of "));
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_cell_of_a_heat_map_leads_to_its_rank_and_step() {
    let (mut browser, written) = (Browser::start(), slow_job());
    browser.open(&written.page());
    let cell =
        |rank: u32, step: u32| format!(".heat rect[data-label='rank {rank}'][data-step='{step}']");
    let mut places = Vec::new();
    for step in 1..=3 {
        choose(&mut browser, "rank 0");
        browser.click(&cell(1, step), "");
        assert_eq!(shown(&mut browser), ["rank 1"]);
        let (row, tab) =
            (browser.text("tr.meant th"), browser.text("#timeline ~ * [aria-selected=true]"));
        let place = if row.is_empty() { tab } else { row };
        assert!(place.contains(&format!("step {step}")), "{place}");
        places.push(place.contains('·'));
    }
    assert!(places.contains(&true) && places.contains(&false), "{places:?}");
    browser.click(&cell(5, 2), "");
    assert_eq!(browser.texts("#figures td:first-child"), ["rank 5"]);
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_number_in_a_filter_is_a_whole_number() {
    let (mut browser, written) = (Browser::start(), slow_job());
    browser.open(&written.page());
    for (phrase, expected) in
        [("rank 4", &["rank 4"][..]), ("Rank  1", &["rank 1"]), ("rank 43", &[]), ("(", &[])]
    {
        browser.eval(&format!(
            "Object.assign($('#figures .filter'), {{ value: {} }}).oninput()",
            json!(phrase)
        ));
        assert_eq!(browser.texts("#figures td:first-child"), expected, "{phrase}");
    }
}

#[test]
fn what_ranks_without_kernels_lack_is_said_once_and_is_no_zero() {
    let (mut browser, written) =
        (Browser::start(), Written::advised(&reference("data/wild/llm-train-4rank")));
    browser.open(&written.page());
    let skipped = browser.texts(".checks.skipped p");
    assert_eq!(skipped.iter().filter(|it| it.contains("no list of kernels")).count(), 1);
    assert!(skipped.iter().any(|it| it.contains("anks 1, 3: no list of kernels")), "{skipped:?}");
    let mut counts = browser.texts("#figures td:last-child");
    counts.sort();
    assert_eq!(counts, ["", "", "2448", "2564"]);
    assert!(!browser.text(".warning").contains("rank_3_ascend_pt"));
    browser.click(".warning summary", "The same in 1 more");
    assert!(browser.text(".warning").contains("rank_3_ascend_pt"));
    let types = browser.eval("[...document.querySelectorAll('[data-of=\"2\"] table[aria-label=\"By type\"] td:first-child')].map((it) => it.textContent)");
    assert_eq!(types.as_array().unwrap().iter().filter(|it| *it == "Cast").count(), 1);
}
