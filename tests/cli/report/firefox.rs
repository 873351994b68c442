//! The pages load in Firefox too.

use std::process::Command;

use super::pages::every_kind;
use crate::advisor_support::put;
use crate::flamegraph::{flamegraph, folder_with};
use crate::support::{Run, installed};

/// `dump` prints to standard output, and no name can be looked up.
const SETTINGS: &str = r#"user_pref("browser.dom.window.dump.enabled", true);
user_pref("network.dns.disabled", true);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
"#;

/// It goes before a page's own scripts, and reports once they have run and drawn.
const WITNESS: &str = r#"<script>
addEventListener("error", ({ message }) => dump(`page error: ${message}\n`));
addEventListener("load", () => dump(`page loaded: ${document.querySelectorAll("th button, [data-column], #flames div").length > 0}\n`));
</script></head>"#;

#[test]
fn each_kind_of_page_loads_without_an_error() {
    let program = installed(&["firefox-esr", "firefox"]);
    let folder = folder_with(&[("in", "main;work 3\n")]);
    Run::of(&mut flamegraph(folder.path(), &["--perf_data=in", "--json"])).json();
    let flames = std::fs::read_to_string(folder.path().join("flamegraph.svg.html")).unwrap();
    let pages = every_kind("cn").map(|(_, written)| written.html()).into_iter().chain([flames]);
    let mut frames = Vec::new();
    for (number, page) in pages.enumerate() {
        put(&folder.path().join(format!("{number}.html")), page.replacen("</head>", WITNESS, 1));
        frames.push(format!("<iframe width=1000 src={number}.html></iframe>"));
    }
    put(&folder.path().join("all.html"), frames.concat());
    put(&folder.path().join("profile/user.js"), SETTINGS);
    let mut command = Command::new(program);
    command.args(["--headless", "--no-remote", "--profile", "profile", "--screenshot"]);
    command
        .arg(folder.path().join("all.png"))
        .arg(format!("file://{}/all.html", folder.path().display()));
    let output = command.env("HOME", folder.path()).current_dir(folder.path()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    let reports = Vec::from_iter(printed.lines().filter(|line| line.starts_with("page ")));
    assert_eq!(reports, vec!["page loaded: true"; frames.len()]);
}
