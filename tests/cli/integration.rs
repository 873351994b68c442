//! `demo`, `auto-completion` and `man`.

use crate::support::{Run, msprof_analyze, shell};

#[test]
fn the_demo_is_the_one_in_the_repository_and_spares_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let demo =
        || Run::of(msprof_analyze().args(["demo", "my demo", "--json"]).current_dir(&folder));
    assert_eq!(demo().json()["next"][0], "msprof-analyze advisor all -d 'my demo/slow'");
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/demo");
    let mut compare = shell(r#"diff -r -x README.md "$FIXTURES" 'my demo'"#);
    let difference = Run::of(compare.env("FIXTURES", fixtures).current_dir(&folder));
    assert_eq!((difference.status, difference.stdout.as_str()), (0, ""));
    assert_eq!(demo().status, 0);

    let own = folder.path().join("my demo/fixed/resnet_ascend_pt/profiler_metadata.json");
    std::fs::write(&own, "mine").unwrap();
    demo().assert_fails(1, &["profiler_metadata.json", "would replace", "new folder"]);
    assert_eq!(std::fs::read_to_string(own).unwrap(), "mine");
}

#[test]
fn bash_completes_with_our_line_and_with_that_of_the_python_tool() {
    let ours = Run::of(msprof_analyze().args(["auto-completion", "Bash"])).stdout;
    let theirs = r#"eval "$(_MSPROF_ANALYZE_COMPLETE=bash_source msprof-analyze)""#;
    for line in [ours.as_str(), theirs] {
        let press_tab = r#"
            read -ra registered < <(complete -p msprof-analyze)
            COMP_WORDS=(msprof-analyze advisor all --fail) COMP_CWORD=3
            "${registered[-2]}" msprof-analyze --fail all
            echo "${COMPREPLY[@]}""#;
        let run = Run::of(&mut shell(&format!("{line}\n{press_tab}")));
        assert_eq!(run.stdout, "--fail-on\n", "{}", run.stderr);
    }
}

#[test]
fn each_shell_gets_its_own_script_and_others_are_refused() {
    let script = |name| Run::of(msprof_analyze().args(["auto-completion", name, "--script"]));
    assert!(script("ZSH").stdout.starts_with("#compdef msprof-analyze"));
    assert!(script("fish").stdout.contains("complete -c msprof-analyze"));
    script("csh").assert_fails(2, &["bash, zsh, fish"]);
}

#[test]
fn every_subcommand_has_a_manual_page() {
    let folder = tempfile::tempdir().unwrap();
    Run::of(msprof_analyze().arg("man").arg(folder.path()).arg("--json")).json();
    let page = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(page("msprof-analyze.1").contains(r"msprof\-analyze\-export(1)"));
    assert!(page("msprof-analyze-export.1").contains(r"\-\-data\-type"));
    assert!(page("msprof-analyze-advisor-all.1").contains(r"\-\-fail\-on"));
}
