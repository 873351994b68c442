//! The flame graph's page.

use serde_json::json;

use super::browser::Browser;
use crate::flamegraph::{flamegraph, folder_with};
use crate::support::Run;

const STACKS: &str = "main.py(375): main;Load;read 10\nmain.py(375): main;train;load;load 20\n\
                      main.py(375): main;train;</script><b>step 60\nother 10\n";

fn opened() -> (Browser, tempfile::TempDir) {
    let folder = folder_with(&[("in", STACKS)]);
    let report = Run::of(&mut flamegraph(folder.path(), &["--perf_data=in", "--json"])).json();
    let mut browser = Browser::start();
    browser.open(&folder.path().join(report["files"]["page"].as_str().unwrap()));
    (browser, folder)
}

fn search(browser: &mut Browser, text: &str) -> String {
    browser.eval(&format!("$('#search').value = {}; $('form').oninput()", json!(text)));
    browser.text("#found")
}

#[test]
fn a_search_is_literal_and_its_share_follows_the_zoom() {
    let (mut browser, _folder) = opened();
    for text in ["main.py(375)", "MAIN.py("] {
        assert_eq!(search(&mut browser, text), "Matches: 90.00% of all");
    }
    assert_eq!(search(&mut browser, "l.ad"), "Nothing matches.");
    assert_eq!(search(&mut browser, "load"), "Matches: 30.00% of all");
    browser.click("#flames div", "train");
    assert_eq!(browser.text("#found"), "Matches: 25.00% of the zoomed frame");
    browser.click("#reset", "");
    assert_eq!(browser.text("#found"), "Matches: 30.00% of all");
    browser.click("#match-case", "");
    assert_eq!(browser.text("#found"), "Matches: 20.00% of all");
    browser.click("#regex", "");
    assert_eq!(search(&mut browser, "^(Load|other)$"), "Matches: 20.00% of all");
    assert_eq!(search(&mut browser, "main.py("), "This is no regular expression yet.");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn it_fits_the_window_follows_dark_mode_and_works_by_keyboard() {
    let (mut browser, _folder) = opened();
    for width in [390, 1920] {
        browser.resize(width);
        browser.settle();
        let [left, _, drawn, _] = browser.locate("#flames div", "all");
        assert!(left + drawn <= f64::from(width) && drawn > 0.88 * f64::from(width), "{drawn}");
    }
    let colours =
        "[$('#flames div'), document.body].map((it) => getComputedStyle(it).backgroundColor)";
    let light = browser.eval(colours);
    let dark = json!({"features": [{"name": "prefers-color-scheme", "value": "dark"}]});
    browser.call("Emulation.setEmulatedMedia", dark);
    assert!((0..2).all(|at| browser.eval(colours)[at] != light[at]));

    browser.eval("$('#flames').focus()");
    browser.press(&["ArrowDown", "ArrowDown", "ArrowDown"]);
    assert_eq!(browser.text(".spoken"), "</script><b>step, 60 samples, 60.00%");
    browser.press(&["ArrowRight", "Enter"]);
    assert_eq!(browser.texts("#flames div:not(.caller)"), ["load", "load"]);
    browser.press(&["Escape", "/", "o", "t"]);
    assert_eq!(browser.text("#found"), "Matches: 10.00% of all");
    assert_eq!(browser.complaints(), [""; 0]);
}
