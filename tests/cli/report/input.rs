//! A phone's screen, fingers, and the keyboard.

use serde_json::json;

use super::Written;
use super::browser::Browser;
use crate::advisor_support::demo;
use crate::synthetic::{Job, Kernel};

#[test]
fn on_a_phone_the_menu_and_the_times_are_in_sight() {
    let (mut browser, written) = (Browser::start(), Written::advised(&demo("slow")));
    browser.resize(390);
    browser.open(&written.page());
    let outside = "const all = $$('nav a, .sortable td.figure');
                   [all.length > 30, all.filter((it) => it.getBoundingClientRect().right > 390).length]";
    assert_eq!(browser.eval(outside), json!([true, 0]));
}

#[test]
fn two_fingers_zoom_the_timeline() {
    let (mut browser, written) = (Browser::start(), Written::advised(&demo("slow")));
    browser
        .call("Emulation.setTouchEmulationEnabled", json!({"enabled": true, "maxTouchPoints": 2}));
    browser.open(&written.page());
    let [x, y, width, height] = browser.locate("canvas", "");
    for (kind, apart) in
        [("touchStart", 50.0), ("touchMove", 100.0), ("touchMove", 200.0), ("touchEnd", 0.0)]
    {
        let finger = |id: u32, side: f64| json!({"id": id, "x": x + width / 2.0 + side * apart, "y": y + height / 2.0});
        let fingers = if apart > 0.0 { vec![finger(0, -1.0), finger(1, 1.0)] } else { Vec::new() };
        browser.call("Input.dispatchTouchEvent", json!({"type": kind, "touchPoints": fingers}));
        browser.settle();
    }
    assert_eq!(browser.text(".range"), "18.5 ms of 74.0 ms");
    assert_eq!(browser.complaints(), [""; 0]);
}

#[test]
fn a_tooltip_goes_with_escape_and_with_its_piece_and_the_keyboard_reads_the_steps() {
    let (mut browser, written) = (Browser::start(), Written::advised(&demo("slow")));
    browser.open(&written.page());
    let [x, y, width, height] = browser.locate(".ledger .bar", "");
    browser.mouse("mouseMoved", [x + width / 2.0, y + height / 2.0], json!({}));
    assert_ne!(browser.text(".tooltip"), "");
    browser.press(&["Escape"]);
    assert_eq!(browser.text(".tooltip"), "");

    browser.locate("canvas", "");
    browser.eval("$('canvas').focus()");
    browser.press(&["ArrowDown"]);
    assert_ne!(browser.text(".tooltip"), "");
    browser.press(&["+"]);
    assert_eq!(browser.text(".tooltip"), "");

    browser.locate("#steps + * .stacks", "");
    browser.eval("$('#steps + * .stacks').focus()");
    browser.press(&["Home"]);
    assert_eq!(browser.text(".tooltip"), "running kernels: 28.3 ms");
    browser.press(&["ArrowRight"]);
    assert!(browser.text(".tooltip").starts_with("idle: "));
}

#[test]
fn a_long_shape_opens_and_breaks_only_between_numbers() {
    let shapes = ["4096,151936,128"; 9].join(";");
    let written = Written::of(&Job::steps(1, |job, _| {
        job.run("my::op", &Kernel::vector("Concat", 900.0).shapes(&shapes, "4096"));
    }));
    let mut browser = Browser::start();
    browser.resize(390);
    browser.open(&written.page());
    browser.click("#kernels + * [role=tab]", "By shape");
    let folded = browser.locate("#kernels + * .shapes", "")[3];
    browser.click("#kernels + * .shapes", "");
    assert!(browser.locate("#kernels + * .shapes", "")[3] > folded);
    let broken = "[...$('#kernels + * .shapes').childNodes].filter((it) => it.data).map((it) => {
                    const range = document.createRange();
                    range.selectNode(it);
                    return range.getClientRects().length;
                  })";
    assert!(browser.eval(broken).as_array().unwrap().iter().all(|lines| lines == 1));
}
