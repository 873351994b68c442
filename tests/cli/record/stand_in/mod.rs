//! Builds the stand-in for CANN, for the tests and the benchmark.

use std::path::{Path, PathBuf};
use std::process::Command;

pub struct StandIn {
    /// What `ASCEND_HOME_PATH` names.
    pub home: PathBuf,
    pub library: PathBuf,
    /// It finds the library only if that is preloaded, or in `LD_LIBRARY_PATH`.
    pub workload: PathBuf,
}

impl StandIn {
    pub fn build(home: &Path) -> Self {
        let (library, workload) = (home.join("lib64/libmspti.so"), home.join("workload"));
        std::fs::create_dir_all(home.join("lib64")).unwrap();
        compile("mspti.c", &["-shared", "-fPIC", "-Wl,-soname,libmspti.so"], &library);
        compile("workload.c", &[library.to_str().unwrap()], &workload);
        Self { home: home.to_owned(), library, workload }
    }
}

/// The result appears whole, as tests in other processes may be running the last one.
fn compile(source: &str, options: &[&str], output: &Path) {
    let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/record/stand_in");
    let unfinished = output.with_extension(std::process::id().to_string());
    let mut cc = Command::new("cc");
    cc.arg(sources.join(source)).args(options).args(["-O2", "-pthread", "-o"]).arg(&unfinished);
    assert!(cc.status().unwrap().success(), "{cc:?} failed");
    std::fs::rename(unfinished, output).unwrap();
}
