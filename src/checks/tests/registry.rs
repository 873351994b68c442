use super::*;

/// The compiler would not notice a file that no `mod` line names.
#[test]
fn every_file_that_defines_a_check_is_registered() {
    let mut defined = Vec::new();
    for folder in ["src/checks/rank", "src/checks/kernel", "src/checks/job"] {
        for file in Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap() {
            let path = file.unwrap().path();
            if std::fs::read_to_string(&path).unwrap().contains("const CHECK:") {
                defined.push(id(path.file_stem().unwrap().to_str().unwrap()));
            }
        }
    }
    assert_eq!(defined.len(), CheckId::all().count());
}

#[test]
fn a_stored_id_keeps_its_name_even_if_this_release_lacks_the_check() {
    let ids = ["slow_link", "no_such_check"].map(CheckId::from_stored);
    assert_eq!(ids, [CheckId::SlowLink, CheckId::Retired("no_such_check")]);
    assert_eq!(serde_json::to_string(&ids).unwrap(), r#"["slow_link","no_such_check"]"#);
}
