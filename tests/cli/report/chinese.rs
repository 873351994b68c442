//! The Chinese pages, with every fold open.

use serde_json::json;

use super::Written;
use super::browser::Browser;
use super::pages::every_kind;
use crate::support::reference;

/// Each text, tooltip and label with three plain English words in a row. Names from a profile and
/// code have none, but a snippet's comment may.
const ENGLISH: &str = r#"
    const texts = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const { data, parentElement: parent } = walker.currentNode;
      if (parent.matches("pre")) texts.push(...(data.match(/# .*/g) ?? []));
      else if (!parent.closest("script, noscript, .stack")) texts.push(data);
    }
    for (const name of ["title", "aria-label", "placeholder"]) {
      document.querySelectorAll(`[${name}]`).forEach((it) => texts.push(it.getAttribute(name)));
    }
    [...new Set(texts.filter((it) => /(?<![\w.:\/-])[A-Za-z][a-z']*,? [a-z']+,? [a-z']{2,}(?![\w.:\/-]*[_=(])/.test(it.replace(/(msprof-analyze |void |\w+::).*/, ""))))]
"#;

#[test]
fn no_english_sentence_is_on_a_chinese_page() {
    let mut browser = Browser::start();
    let captures = [
        "pytorch/text/level2/rank0_ascend_pt",
        "wild/llm-train-4rank",
        "wild/pipeline-8rank",
        "wild/gpu-sglang-decode",
        "wild/paddle-embed/conv",
        "cases/dummy_batches",
    ];
    let advisor = ["advisor", "all", "-l", "cn", "-d"];
    let real =
        captures.map(|it| (it, Written::by(&advisor, &reference(&format!("data/{it}")), &[])));
    let mut found = Vec::new();
    for (kind, written) in every_kind("cn").into_iter().chain(real) {
        browser.open(&written.page());
        found.extend(
            browser.eval(ENGLISH).as_array().unwrap().iter().map(|it| format!("{kind}: {it}")),
        );
    }
    assert_eq!(found, [""; 0]);
    let english = Written::advised(&reference("data/wild/paddle-embed/conv"));
    browser.open(&english.page());
    assert!(browser.eval(ENGLISH).as_array().unwrap().len() > 30);
}

#[test]
fn a_chinese_line_does_not_break_inside_a_word() {
    let (mut browser, [(_, written), ..]) = (Browser::start(), every_kind("cn"));
    browser.open(&written.page());
    let broken = r#"
        const words = new Intl.Segmenter("zh", { granularity: "word" }), range = document.createRange();
        let [count, broken] = [0, 0];
        for (const node of $$("p.intro, .advice li, h1").flatMap((it) => [...it.childNodes]).filter((it) => it.data)) {
          for (const { segment, index } of words.segment(node.data)) {
            if (!/^\p{sc=Han}{2,}$/u.test(segment)) continue;
            range.setStart(node, index);
            range.setEnd(node, index + segment.length);
            count += 1;
            broken += range.getClientRects().length > 1;
          }
        }
        [count > 100, broken]
    "#;
    for width in [390, 610, 1280] {
        browser.resize(width);
        assert_eq!(browser.eval(broken), json!([true, 0]), "{width}");
    }
}
