//! Lists the checks, and compiles the library that `record` injects.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

fn main() {
    // The binary carries these, and cargo would not notice a new file among them.
    println!("cargo::rerun-if-changed=fixtures/demo");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let lists = ["rank", "kernel", "job"].map(check_list).concat();
    let registry = format!("registry! {{\n{lists}}}\n");
    std::fs::write(out.join("registry.rs"), registry).expect("cannot write to OUT_DIR");
    compile_preload(&out.join("preload.so"));
}

/// One entry for each `pub mod` line of a folder of checks: `JOB = [SlowLink: job::slow_link,];`.
fn check_list(folder: &str) -> String {
    let path = format!("src/checks/{folder}/mod.rs");
    println!("cargo::rerun-if-changed={path}");
    let source = std::fs::read_to_string(&path).expect("cannot read the list of checks");
    let files = source.lines().filter_map(|line| line.strip_prefix("pub mod ")?.split(';').next());
    let entry = |file: &str| {
        let capitalise = |word: &str| word[..1].to_uppercase() + &word[1..];
        format!("{}: {folder}::{file},", String::from_iter(file.split('_').map(capitalise)))
    };
    format!("{} = [{}];\n", folder.to_uppercase(), String::from_iter(files.map(entry)))
}

/// `preload/` is no crate of its own, because `cargo package` leaves out folders that have a
/// manifest, and because it must not take the binary's flags: it stays a shared library when that
/// is static.
fn compile_preload(library: &Path) {
    println!("cargo::rerun-if-changed=preload");
    let variable = |name: &str| env::var(name).unwrap_or_default();

    // CANN exists for these platforms alone. Elsewhere, `record` finds the library empty.
    let has_cann = variable("CARGO_CFG_TARGET_OS") == "linux"
        && variable("CARGO_CFG_TARGET_ENV") == "gnu"
        && variable("CARGO_CFG_TARGET_ENDIAN") == "little"
        && variable("CARGO_CFG_TARGET_POINTER_WIDTH") == "64"
        && ["x86_64", "aarch64"].contains(&variable("CARGO_CFG_TARGET_ARCH").as_str());
    if !has_cann {
        return std::fs::write(library, []).expect("cannot write to OUT_DIR");
    }

    let mut rustc = Command::new(env::var_os("RUSTC").expect("cargo sets it"));
    rustc.args(["preload/lib.rs", "--crate-name=msprof_record", "--crate-type=cdylib"]);
    rustc.args(["--edition=2024", "--target", &variable("TARGET"), "-o"]).arg(library);
    rustc.args(["-Copt-level=3", "-Clto=fat", "-Ccodegen-units=1", "-Cpanic=abort"]);
    rustc.args(["-Cstrip=symbols", "-Ctarget-feature=-crt-static"]);
    // Linking libc would tie each symbol to its version on this machine, such as GLIBC_2.34 for
    // `dlsym`. Left undefined, they bind to whatever glibc the workload has. These two libraries
    // bring in libc, and held some of the symbols before 2.34.
    rustc.arg("-Clink-args=-Wl,--no-as-needed -l:libpthread.so.0 -l:libdl.so.2");
    if let Some(linker) = env::var_os("RUSTC_LINKER") {
        rustc.arg(OsString::from_iter(["-Clinker=".into(), linker]));
    }
    let status = rustc.status().expect("cannot start rustc");
    assert!(status.success(), "cannot compile the library that `record` injects: {rustc:?}");
}
