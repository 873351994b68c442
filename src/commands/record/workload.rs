//! Runs the workload so that, to whoever started us, we behave as it does.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::flag;
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::report::WorkloadExit;
use crate::base::error::file_error;
use crate::base::process::interrupt;
use crate::base::text::text;

const FORWARDED: [i32; 6] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2];
/// Polling needs no SIGCHLD, which whoever started us may have blocked.
pub const POLL_PERIOD: Duration = Duration::from_millis(10);

pub struct Workload {
    child: Child,
    handled: Vec<i32>,
    signals: SignalsInfo<WithRawSiginfo>,
}

impl Workload {
    pub fn start(command: &mut Command) -> Result<Self> {
        let handled = interrupt::not_ignored(&FORWARDED);
        let signals = SignalsInfo::new(&handled)?;
        interrupt::survive(usize::MAX);
        let child = command.spawn().map_err(|cause| {
            let remedy = match cause.kind() {
                ErrorKind::NotFound => {
                    text!(
                        "check its name and PATH; pass the command as separate words",
                        "请检查命令名和 PATH；命令及其参数不要整体放在一对引号里"
                    )
                }
                _ => text!(
                    "check that it is executable, or put its interpreter before it",
                    "请确认它有执行权限，或在前面加上解释器"
                ),
            };
            file_error(
                Path::new(command.get_program()),
                text!("cannot start it: {cause}", "无法启动：{cause}"),
                remedy,
            )
        })?;
        Ok(Self { child, handled, signals })
    }

    pub fn wait(mut self) -> Result<WorkloadExit> {
        let status = loop {
            if let Some(status) = self.child.try_wait()? {
                break status;
            }
            for info in self.signals.pending() {
                // The terminal sends its keys to the workload too, and a second Ctrl-C would cut
                // short the clean-up that the first began. Its signals have a positive code.
                let is_key = [SIGINT, SIGQUIT].contains(&info.si_signo) && info.si_code > 0;
                if let Some(signal) = Signal::from_named_raw(info.si_signo).filter(|_| !is_key) {
                    // It fails only if the workload is ending anyway.
                    let _ = kill_process(Pid::from_child(&self.child), signal);
                }
            }
            std::thread::sleep(POLL_PERIOD);
        };

        // From here on, one stray signal spares the writing of the databases, and a second ends it.
        let signalled = Arc::default();
        interrupt::survive(1);
        for &signal in &self.handled {
            if !interrupt::is_watched(signal) {
                flag::register_conditional_default(signal, Arc::clone(&signalled))?;
            }
            flag::register(signal, Arc::clone(&signalled))?;
        }
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(WorkloadExit { status: code.unwrap_or(1) as u8, signal: status.signal() })
    }
}
