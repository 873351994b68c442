//! Every kind of page, in every way of reading it.

use serde_json::json;

use super::browser::Browser;
use super::{HOSTILE_NAMES, Written, job_named, saved, simulated};
use crate::advisor_support::{TRACE, assert_near, copy_of, demo, edit, put};
use crate::cluster_support::traced;
use crate::support::reference;
use crate::synthetic::{Job, Kernel};

pub fn every_kind(language: &str) -> [(&'static str, Written); 8] {
    let job = traced(4, 8_000.0, |job| _ = job.run("aten::sort", &Kernel::vector("Sort", 8_000.0)));
    let (slow, fixed) = (demo("slow"), demo("fixed"));
    let advisor = ["advisor", "all", "-l", language, "-d"];
    let run = |name: &str| slow.ancestors().nth(2).unwrap().join(name);
    let kernels = ["kernels", "-l", language, "-d"];
    let simulator = ["simulator-insight", "report", "-l", language];
    [
        ("advisor", Written::by(&advisor, &slow, &[])),
        ("benchmark", Written::by(&advisor, &fixed, &[&"-bp", &slow])),
        ("cluster", Written::by(&advisor, job.path(), &[])),
        ("compare", Written::by(&["compare", "-l", language, "-d"], &fixed, &[&"-bp", &slow])),
        ("pipeline", Written::by(&advisor, &run("llm-slow"), &[])),
        ("server", Written::by(&advisor, &run("server-slow"), &[])),
        ("kernels", Written::by(&kernels, &run("kernel-fixed"), &[&"-bp", &run("kernel-slow")])),
        ("simulator", Written::by(&simulator, simulated(8).path(), &[])),
    ]
}

/// Checks that the open page logs and fetches nothing, fits a phone, and has no dead link.
#[track_caller]
fn assert_sound(browser: &mut Browser, what: &str) {
    for width in [360, 1280] {
        browser.resize(width);
        browser.settle();
        let overflow =
            "document.documentElement.scrollWidth - document.documentElement.clientWidth";
        assert_eq!(browser.eval(overflow), 0, "{what} is wider than {width}");
    }
    let dead = "[...document.links].map((it) => it.hash).filter((it) => it != '#top' && !document.querySelector(it))";
    assert_eq!(browser.eval(dead), json!([]), "{what}");
    assert_eq!(browser.complaints(), [""; 0], "{what}");
}

#[test]
fn each_kind_of_page_opens_without_an_error_or_a_request_in_both_languages() {
    let mut browser = Browser::start();
    for (language, tag) in [("en", "en"), ("cn", "zh-CN")] {
        for (kind, written) in every_kind(language) {
            browser.open(&written.page());
            assert_sound(&mut browser, kind);
            let summary =
                written.json["verdict"].get("summary").unwrap_or(&written.json["summary"]);
            let headline = browser.text("h1").replace('\u{a0}', " ");
            assert!(
                headline.len() > 10 && summary.as_str().unwrap().starts_with(&headline),
                "{kind}"
            );
            assert_eq!(browser.eval("document.documentElement.lang"), tag);
            // The demo has one kernel, and one row needs no order.
            assert_eq!(
                browser.texts(".sortable th button").is_empty(),
                kind == "kernels",
                "{kind}"
            );
            assert_eq!(
                browser.texts("canvas").len(),
                usize::from(!["compare", "kernels"].contains(&kind)),
                "{kind}"
            );
        }
    }
}

#[test]
fn real_profiles_of_every_format_give_sound_pages() {
    let mut browser = Browser::start();
    for name in [
        "pytorch/text/level2/rank0_ascend_pt",
        "pytorch/db/level0",
        "msprof/old_csv",
        "wild/llm-train-4rank",
        "wild/verl-mstx",
        "wild/triton-msprof",
        "wild/loose-2023/timeline_advice",
    ] {
        let written = Written::advised(&reference(&format!("data/{name}")));
        browser.open(&written.page());
        browser
            .eval("document.querySelectorAll('[data-highlight]').forEach((link) => link.click())");
        assert_sound(&mut browser, name);
        let text = browser.text("main");
        assert!(["NaN", "undefined", "inf%"].iter().all(|bad| !text.contains(bad)), "{name}");
    }
}

#[test]
fn an_error_or_a_request_would_be_noticed() {
    let mut browser = Browser::start();
    let folder = tempfile::tempdir().unwrap();
    for (html, sign) in
        [("<script>missing()</script>", "missing"), ("<img src=a.png>", "requestWillBeSent")]
    {
        put(&folder.path().join("page.html"), html);
        browser.open(&folder.path().join("page.html"));
        assert!(browser.complaints().concat().contains(sign), "{html}");
    }
}

#[test]
fn the_first_screen_has_the_verdict_the_step_the_ledger_three_fixes_and_the_warning() {
    let mut browser = Browser::start();
    let whole = saved(&Job::steps(3, |job, _| {
        job.fetch("SingleProcess", 40_000.0).collect_garbage(20_000.0).python(10_000.0);
        job.run("aten::mm", &Kernel::cube("MatMulV2", 29_980.0));
    }));
    let cut = copy_of(whole.path());
    edit(&cut.path().join(TRACE), |trace| trace[..trace.len() - 9].into());
    let written = Written::advised(cut.path());
    browser.open(&written.page());
    let seen = "$$('h1, .warning, .step-time, .legend li, .fixes li')
        .filter((it) => it.getBoundingClientRect().bottom <= innerHeight)
        .map((it) => it.innerText.replace(/\\s+/g, ' ')).join('|')";
    let seen = browser.eval(seen);
    for words in [
        "Host-bound: the device waits for the host for 70% of the step",
        "Partial result",
        "|100.0 ms|",
        "idle: host fetches a batch 40.0 ms 40%",
        "running kernels 30.0 ms 30%",
        "40.0 ms saved per step (40%), leaving 60.0 ms The device waits for the dataloader",
        "20.0 ms saved per step (20%)",
        "10.0 ms saved per step (10%)",
    ] {
        assert!(seen.as_str().unwrap().contains(words), "no {words:?} in {seen}");
    }
    let share = "$('.ledger .idle_dataloader').offsetWidth / $('.ledger .bar').offsetWidth";
    assert!((browser.eval(share).as_f64().unwrap() - 0.4).abs() < 0.005);
}

#[test]
fn a_table_sorts_by_value_across_units_and_filters() {
    let mut browser = Browser::start();
    // As text, these would sort 1.20 ms, 11.0 s, 30.0 µs, 900.0 µs.
    let times = [("Beta", 900.0), ("Delta", 11e6), ("alpha", 1_200.0), ("Gamma", 30.0)];
    let written = Written::of(&Job::steps(1, |job, _| {
        times.iter().for_each(|&(name, time)| _ = job.run("my::op", &Kernel::vector(name, time)));
        (1..=10)
            .for_each(|it| _ = job.run("my::op", &Kernel::vector(&format!("Tiny{it}"), it.into())));
    }));
    browser.open(&written.page());
    let names = |browser: &mut Browser| browser.texts("#kernels + * td:first-child");
    assert_eq!(names(&mut browser).len(), 10);
    browser.click("#kernels + * button", "Show all 14 rows");
    browser.click("#kernels + * th button", "Mean");
    assert_eq!(names(&mut browser)[..5], ["Delta", "alpha", "Beta", "Gamma", "Tiny10"]);
    browser.press(&["Enter"]);
    assert_eq!(names(&mut browser)[9..], ["Tiny10", "Gamma", "Beta", "alpha", "Delta"]);
    assert_eq!(browser.text("#kernels + * [aria-sort=ascending]"), "Mean");
    browser.click("#kernels + * th button", "Type");
    assert_eq!(names(&mut browser)[..6], ["alpha", "Beta", "Delta", "Gamma", "Tiny1", "Tiny2"]);

    browser.click("#kernels + * .filter", "");
    browser.press(&["t", "A", " ", "v"]);
    assert_eq!(names(&mut browser), ["Beta", "Delta"]);
    browser.click("#kernels + * [role=tab]", "By type");
    browser.press(&["ArrowLeft"]);
    assert_eq!(names(&mut browser), ["Vector"]);
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_finding_has_its_snippet_to_copy_and_its_stack_folded() {
    let mut browser = Browser::start();
    let written = Written::advised(&demo("slow"));
    browser.open(&written.page());
    browser.eval("navigator.clipboard.writeText = async (text) => { window.copied = text }");
    browser.click("#finding-1 button", "Copy");
    assert_eq!(browser.eval("copied"), written.json["findings"][0]["snippet"]);
    assert_eq!(browser.text("#finding-1 .stack li"), "");
    browser.click("#finding-1 .stack summary", "src/train.py:41 train");
    assert_eq!(browser.text("#finding-1 .stack .own"), "/src/train.py(41): train");
    let skipped = browser.text(".checks.skipped");
    assert!(skipped.contains("peak_memory") && skipped.contains("set profile_memory=True"));
    assert!(browser.texts(".checks.clean dt").contains(&"aicpu".into()));
}

#[test]
fn without_scripts_and_in_print_everything_is_laid_out_and_print_is_light() {
    let mut browser = Browser::start();
    let written = Written::advised(&demo("slow"));
    let paper = "getComputedStyle(document.body).backgroundColor";
    let dark = json!([{"name": "prefers-color-scheme", "value": "dark"}]);
    for (media, scripts) in [("screen", false), ("print", true)] {
        browser.call("Emulation.setEmulatedMedia", json!({"media": media, "features": dark}));
        browser.call("Emulation.setScriptExecutionDisabled", json!({"value": !scripts}));
        browser.open(&written.page());
        assert_eq!(browser.eval(paper) == "rgb(255, 255, 255)", media == "print");
        assert_eq!(
            browser.texts(":not(th) > button, input, canvas, .needs-script"),
            [""; 0],
            "{media}"
        );
        assert_eq!(browser.texts("#kernels + * .data h3"), ["By class", "By type", "By shape"]);
        let rows =
            (browser.texts("#roofline + * tbody tr").len(), browser.text("#roofline + * .printed"));
        assert_eq!(rows, if scripts { (10, "10 of 13 rows".into()) } else { (13, String::new()) });
        // The fetches of the typical and the worst step: 45.5 of 74 ms, and 47 of 75.5 ms.
        let shares = "$$('.sketch .lane:nth-child(2) .idle_dataloader')
            .map((it) => it.offsetWidth / it.parentElement.offsetWidth)";
        let shares = browser.eval(shares);
        assert_near(&shares[0], 45.5 / 74.0, 0.002);
        assert_near(&shares[1], 47.0 / 75.5, 0.002);
    }
}

#[test]
fn hostile_names_are_shown_as_they_are() {
    let mut browser = Browser::start();
    let [base, new] = [900.0, 1_800.0].map(|time| saved(&job_named(&HOSTILE_NAMES, time)));
    let injected = "document.querySelectorAll('b, img, half, main script:not([type])').length";
    let compared = Written::by(&["compare", "-d"], new.path(), &[&"-bp", &base.path()]);
    let advised = Written::advised(new.path());
    for written in [&compared, &advised] {
        browser.open(&written.page());
        assert_eq!(browser.eval(injected), 0);
        let cells = browser.texts("td");
        assert!(
            HOSTILE_NAMES.iter().all(|name| cells.iter().any(|cell| cell.contains(name))),
            "{cells:?}"
        );
    }
    // Down to the lane of kernels, where each name's kernel is followed by a matrix product.
    browser.eval("$('canvas').focus()");
    browser.press(&["ArrowDown"; 5]);
    for name in HOSTILE_NAMES {
        assert_eq!(browser.texts(".tooltip div")[0], name);
        browser.press(&[".", "."]);
    }
    let tips = browser.eval("$$('.field .dot').map((it) => it.title).join()");
    assert!(HOSTILE_NAMES.iter().all(|name| tips.as_str().unwrap().contains(name)), "{tips}");
    assert_eq!(browser.eval(injected), 0);
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_hostile_folder_name_stays_text_in_a_plot() {
    let mut browser = Browser::start();
    let (folder, job) = (tempfile::tempdir().unwrap(), job_named(&["Add"], 100.0));
    (0..17).for_each(|it| job.write(&folder.path().join(format!("<b>{it}&lt;/run_ascend_pt"))));
    let written = Written::advised(folder.path());
    browser.open(&written.page());
    let tip = browser.eval("document.querySelector('.columns svg title').textContent");
    assert!(tip.as_str().unwrap().starts_with("<b>0&lt;/run_ascend_pt: "), "{tip}");
    assert_eq!(browser.eval("document.querySelectorAll('b').length"), 0);
    assert_sound(&mut browser, "unrelated profiles");
}
