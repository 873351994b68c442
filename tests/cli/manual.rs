//! The manual is right: its commands run and print what it shows, and its links lead somewhere.

use std::path::{Path, PathBuf};

use crate::support::{Run, shell};

fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Each command of the `console` blocks, with the lines shown after it.
fn commands(page: &str) -> Vec<(&str, Vec<&str>)> {
    let blocks = page.split("```console\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let mut commands: Vec<(&str, Vec<&str>)> = Vec::new();
    for line in blocks.flat_map(str::lines) {
        match line.strip_prefix("$ ") {
            Some(command) => commands.push((command, Vec::new())),
            None => commands.last_mut().unwrap().1.extend((line != "…").then_some(line)),
        }
    }
    commands
}

fn follow(page: &str) {
    let text = std::fs::read_to_string(checkout().join(page)).unwrap();
    let (folder, commands) = (tempfile::tempdir().unwrap(), commands(&text));
    assert!(commands.iter().any(|(_, shown)| !shown.is_empty()), "{page} shows no output");
    for (command, shown) in commands {
        let run = Run::of(shell(command).current_dir(folder.path()));
        assert_eq!(run.status, 0, "{command}: {}", run.stderr);
        let mut printed = run.stdout.lines();
        for line in shown {
            assert!(printed.any(|it| it == line), "{command}: no {line:?} in\n{}", run.stdout);
        }
    }
}

#[test]
fn the_readmes_can_be_followed() {
    ["README.md", "README.zh.md"].into_iter().for_each(follow);
}

#[test]
fn the_tutorial_and_the_walkthroughs_can_be_followed() {
    for folder in ["docs", "docs/zh"] {
        for page in ["tutorial", "walkthrough-llm", "walkthrough-serving", "walkthrough-kernel"] {
            follow(&format!("{folder}/{page}.md"));
        }
    }
}

#[test]
fn the_page_on_queries_can_be_followed() {
    follow("docs/query.md");
}

fn anchor(heading: &str) -> String {
    let kept = heading.trim_start_matches('#').trim().to_lowercase();
    kept.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
}

#[test]
fn every_link_has_its_page_and_heading() {
    let files = |folder| checkout().join(folder).read_dir().unwrap().map(|it| it.unwrap().path());
    let pages: Vec<PathBuf> = ["", "docs", "docs/zh"].into_iter().flat_map(files).collect();
    let mut followed = 0;
    for page in pages.iter().filter(|page| page.extension().is_some_and(|end| end == "md")) {
        let text = std::fs::read_to_string(page).unwrap();
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.starts_with("http")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let content = std::fs::read(&target).unwrap_or_else(|_| panic!("{page:?}: {link}"));
            let content = String::from_utf8_lossy(&content);
            let mut headings = content.lines().filter(|line| line.starts_with('#')).map(anchor);
            assert!(heading.is_empty() || headings.any(|it| it == heading), "{page:?}: {link}");
            followed += 1;
        }
    }
    assert!(followed > 30);
}
