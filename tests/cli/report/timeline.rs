//! The timeline under the pointer and the keyboard.

use serde_json::json;

use super::browser::Browser;
use super::{Written, simulated};
use crate::advisor_support::demo;
use crate::support::reference;
use crate::synthetic::{Job, Kernel};

/// From the canvas's top to the middle of its first row.
const FIRST_ROW: f64 = 50.0;

/// A point of the first row, at a share of the canvas's width.
fn point(browser: &mut Browser, share: f64) -> [f64; 2] {
    let [x, y, width, _] = browser.locate("canvas", "");
    [x + share * width, y + FIRST_ROW]
}

fn hover(browser: &mut Browser, share: f64) -> Vec<String> {
    let at = point(browser, share);
    browser.mouse("mouseMoved", at, json!({}));
    browser.texts(".tooltip div")
}

/// How opaque the first row is at a share of the canvas's width, in percent.
fn opacity(browser: &mut Browser, share: f64) -> i64 {
    let pixel = format!(
        "const {{ width, height }} = $('canvas'), copy = new OffscreenCanvas(width, height).getContext('2d');
         copy.drawImage($('canvas'), 0, 0);
         Math.round(copy.getImageData({share} * width, {FIRST_ROW} - 6, 1, 1).data[3] / 2.55)"
    );
    browser.eval(&pixel).as_i64().unwrap()
}

#[test]
fn the_timeline_zooms_pans_and_names_what_is_pointed_at() {
    let mut browser = Browser::start();
    let written = Written::advised(&demo("slow"));
    browser.open(&written.page());
    let tabs = ["Typical · step 1 · 74.0 ms", "Worst · step 2 · 75.5 ms"];
    assert_eq!(browser.texts("#timeline ~ * [role=tab]")[..2], tabs);
    let fetch = hover(&mut browser, 0.3);
    assert_eq!(fetch[0], "idle: host fetches a batch");
    assert_eq!(fetch[2..], ["src/train.py:41 train", "45.5 ms, from 1700000000000000.000 µs"]);
    assert_eq!(hover(&mut browser, 0.95)[0], "running kernels");

    browser.click(".controls button", "+");
    assert_eq!(browser.text(".range"), "37.0 ms of 74.0 ms");
    let (from, to) = (point(&mut browser, 0.2), point(&mut browser, 0.9));
    browser.drag(from, to);
    // The first 37 ms are all the fetch.
    assert_eq!(hover(&mut browser, 0.95)[0], "idle: host fetches a batch");
    browser.press(&["+", "ArrowRight", "-", "-", "+", "+", "+"]);
    assert_eq!(browser.text(".range"), "9.25 ms of 74.0 ms");
    browser.press(&["0"]);
    assert_eq!(browser.text(".range"), "");

    let at = point(&mut browser, 0.8);
    browser.mouse("mouseWheel", at, json!({"deltaX": 0, "deltaY": -100, "modifiers": 2}));
    assert_eq!(browser.text(".range"), "49.6 ms of 74.0 ms");
    browser.click(".controls button", "Show all");
    let (from, to) = (point(&mut browser, 0.8), point(&mut browser, 0.9));
    browser.drag(from, to);
    assert_eq!(hover(&mut browser, 0.2)[0], "running kernels");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_finding_leads_to_its_evidence_and_back() {
    let mut browser = Browser::start();
    let written = Written::advised(&demo("slow"));
    browser.open(&written.page());
    browser.settle();
    assert_eq!([0.5, 0.98].map(|at| opacity(&mut browser, at)), [100, 100]);
    browser.click(".fixes a", "Show on the timeline");
    assert_eq!(browser.text(".banner .origin"), "The device waits for the dataloader");
    assert_eq!(browser.eval("$('canvas').getBoundingClientRect().bottom < innerHeight"), true);
    assert!(opacity(&mut browser, 0.5) == 100 && opacity(&mut browser, 0.98) < 30);
    browser.press(&["Escape"]);
    assert!(browser.text(".banner").is_empty() && opacity(&mut browser, 0.98) == 100);

    // The longest fetch is in the worst step.
    browser.click("#finding-1 td a", "DataLoader");
    assert!(browser.texts("[aria-selected=true]")[0].starts_with("Worst"));
    assert!(hover(&mut browser, 0.3).last().unwrap().starts_with("47.0 ms, from "));
    browser.click(".banner .origin", "");
    assert_eq!(browser.eval("$(':target').id"), "finding-1");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_row_of_evidence_lights_up_its_own_kernels_and_no_namesakes() {
    let mut browser = Browser::start();
    let written = Written::of(&Job::steps(1, |job, _| {
        let on_cpu = |shape, time| Kernel {
            core: "AI_CPU",
            ..Kernel::vector("Index", time).shapes(shape, shape)
        };
        for (shape, time) in [("8,8", 2_000.0), ("4", 500.0), ("8,8", 3_000.0), ("8,8", 1_000.0)] {
            job.run("aten::index", &on_cpu(shape, time));
            job.run("aten::mm", &Kernel::cube("MatMulV2", 20_000.0));
        }
    }));
    browser.open(&written.page());
    browser.click("#finding-1 a", "Show on the timeline");
    assert_eq!(browser.text(".tally"), "4 places");
    browser.click("#finding-1 td a", "aclnnIndex");
    // Each is shown with its own length to either side.
    for (place, shown) in [(1, "9.00 ms"), (2, "6.00 ms"), (3, "3.00 ms")] {
        assert_eq!(browser.text(".tally"), format!("{place} of 3, longest first"));
        assert_eq!(browser.text(".range"), format!("{shown} of 86.5 ms"));
        browser.click(".banner button", "Next");
    }
}

#[test]
fn the_real_wait_for_rank_five_is_framed() {
    let profile = reference("data/pytorch/text/level2/rank0_ascend_pt");
    let mut browser = Browser::start();
    let written = Written::advised(&profile);
    browser.open(&written.page());
    browser.click("#finding-1 td a", "hcom_allReduce__271_0_1");
    assert_eq!(browser.text(".tally"), "1 of 1, longest first");
    assert_eq!(hover(&mut browser, 0.6)[0], "communication: waiting for a peer");
}

#[test]
fn the_simulators_timeline_is_the_same_one_in_ticks() {
    let mut browser = Browser::start();
    let written = Written::by(&["simulator-insight", "report"], simulated(8).path(), &[]);
    browser.open(&written.page());
    browser.eval("$('canvas').focus()");
    browser.press(&["+", "0", "ArrowDown", "."]);
    assert_eq!(browser.text(".spoken"), "MOV_OUT_TO_UB, 0x1000, 300 ticks, from tick 500");
    browser.press(&["Enter"]);
    assert_eq!(browser.text(".range"), "360 ticks of 3200 ticks");
}
