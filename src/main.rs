use std::process::ExitCode;

fn main() -> ExitCode {
    msprof_analyze::run(std::env::args_os())
}
