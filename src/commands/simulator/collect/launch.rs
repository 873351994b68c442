//! The command and environment for one simulator run.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde::Serialize;

use super::symbols;
use crate::base::error::{file_error, usage_error};
use crate::base::text::text;
use crate::commands::simulator::model::Warnings;
use crate::commands::simulator::read::unreadable;
use crate::commands::simulator::report::SCHEMA_VERSION;
use crate::commands::simulator::soc::{Family, Soc};

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const LONGEST_KERNEL_NAME: usize = 1023;

pub struct Request<'a> {
    pub msprof: &'a Path,
    pub application: &'a Path,
    pub arguments: &'a [OsString],
    pub kernel: &'a str,
    pub kernel_library: Option<&'a Path>,
    pub soc: &'a Soc,
    pub launches: u16,
    pub timeout_minutes: u16,
    pub cores: Vec<u32>,
    pub output: &'a Path,
}

pub struct Launch {
    words: Vec<OsString>,
    library_path: OsString,
    /// A folder that does not exist yet, so that no earlier run can pass for this one.
    pub(super) folder: PathBuf,
}

impl Launch {
    pub fn plan(request: &Request, warnings: &mut Warnings) -> Result<Self> {
        let application = executable(request.application)?;
        let (symbol, library) = kernel_symbol(request, &application, warnings)?;
        let output = resolved(request.output)?;
        let folders = (1_u32..).map(|number| output.join(format!("collection_{number}")));
        let folder = folders.into_iter().find(|folder| folder.symlink_metadata().is_err());
        let folder = folder.unwrap_or(output);

        let mut words = vec![request.msprof.into(), "op".into(), "simulator".into()];
        let mut option = |name: &str, value: &dyn AsRef<OsStr>| {
            words.push([OsStr::new(name), value.as_ref()].join(OsStr::new("=")));
        };
        // msprof splits --application at spaces; only newer releases take the program last.
        let goes_last =
            !request.arguments.is_empty() || application.to_string_lossy().contains(' ');
        if !goes_last {
            option("--application", &application);
        }
        option("--kernel-name", &symbol);
        option("--launch-count", &request.launches.to_string());
        option("--soc-version", &request.soc.name);
        option("--timeout", &request.timeout_minutes.to_string());
        if !request.cores.is_empty() {
            option(
                "--core-id",
                &Vec::from_iter(request.cores.iter().map(u32::to_string)).join("|"),
            );
        }
        // These chips keep no logs unless asked to, and msprof refuses the option for all others.
        if request.soc.family == Some(Family::A2) && !request.soc.name.starts_with("dav_") {
            option("--dump", &"on");
        }
        option("--output", &folder);
        if goes_last {
            words.push(application.into());
            words.extend_from_slice(request.arguments);
        }
        let library_path = library_path(library.as_deref(), request.soc, warnings)?;
        Ok(Self { words, library_path, folder })
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("msprof.log")
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).env(LIBRARY_PATH, &self.library_path);
        command
    }

    /// Lines that do the same in a POSIX shell.
    pub fn script(&self) -> Result<String> {
        let quote = |word: &OsStr| shlex::try_quote(&word.to_string_lossy()).map(String::from);
        let words = self.words.iter().map(|word| quote(word)).collect::<Result<Vec<_>, _>>()?;
        let (folder, path) = (quote(self.folder.as_os_str())?, quote(&self.library_path)?);
        Ok(format!("mkdir -p -m 700 {folder}\nexport {LIBRARY_PATH}={path}\n{}\n", words.join(" ")))
    }

    pub fn dry_run(&self) -> DryRun {
        DryRun {
            schema_version: SCHEMA_VERSION,
            command: self.words.iter().map(|word| word.to_string_lossy().into()).collect(),
            environment: [(LIBRARY_PATH, self.library_path.to_string_lossy().into())].into(),
        }
    }
}

/// The command that `run` would start, and the variables that it would set.
#[derive(Serialize, schemars::JsonSchema)]
pub struct DryRun {
    schema_version: u32,
    command: Vec<String>,
    environment: BTreeMap<&'static str, String>,
}

fn executable(path: &Path) -> Result<PathBuf> {
    let file = fs::metadata(path).map_err(|cause| unreadable(path, cause))?;
    if !file.is_file() || file.permissions().mode() & 0o111 == 0 {
        let remedy = text!(
            "pass the built host program that launches the kernel",
            "请指定已编译好的、用于下发该 kernel 的 Host 侧程序"
        );
        return Err(file_error(path, text!("is not an executable file", "不是可执行文件"), remedy));
    }
    resolved(path)
}

/// An absolute path without symbolic links, which msprof refuses. It need not exist yet.
fn resolved(path: &Path) -> Result<PathBuf> {
    let absolute = path::absolute(path).map_err(|cause| unreadable(path, cause))?;
    let real = absolute.ancestors().find_map(|existing| {
        let rest = absolute.strip_prefix(existing).ok()?;
        Some(existing.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    Ok(real.unwrap_or(absolute))
}

/// The name to give msprof, and the file that defines it if one is known.
fn kernel_symbol(
    request: &Request,
    application: &Path,
    warnings: &mut Warnings,
) -> Result<(String, Option<PathBuf>)> {
    let kernel = request.kernel;
    let library = match request.kernel_library {
        Some(library) => Some(path::absolute(library)?),
        None => symbols::defining_file(application, kernel),
    };
    let symbol = match &library {
        Some(library) => symbols::resolve(library, kernel)?.symbol,
        None => {
            let message = text!(
                "neither the program nor a library beside it defines {kernel}, so msprof gets the \
                 name as it is; if it matches nothing, pass --kernel-lib",
                "程序及其附近的动态库中都没有 {kernel}，将原样传给 msprof；若匹配不到，请指定 --kernel-lib"
            );
            warnings.note(application, message);
            kernel.to_owned()
        }
    };
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_*|".contains(c);
    if !(1..=LONGEST_KERNEL_NAME).contains(&symbol.len()) || !symbol.chars().all(is_allowed) {
        let cause = text!(
            "msprof does not accept the kernel name {symbol:?}",
            "msprof 不接受 kernel 名 {symbol:?}"
        );
        let remedy = text!(
            "pass --kernel-lib, or a name of under 1024 letters, digits, _ and *",
            "请加上 --kernel-lib，或使用只含字母、数字、_ 和 * 且少于 1024 个字符的名称"
        );
        return Err(usage_error(cause, remedy));
    }
    Ok((symbol, library))
}

fn library_path(library: Option<&Path>, soc: &Soc, warnings: &mut Warnings) -> Result<OsString> {
    let mut folders = Vec::from_iter(library.and_then(Path::parent).map(Path::to_owned));
    match env::var_os("ASCEND_HOME_PATH").filter(|home| !home.is_empty()).map(PathBuf::from) {
        Some(home) => {
            let host = home.join(format!("{}-linux", env::consts::ARCH));
            folders.extend([home.join("lib64"), home.join("devlib"), host.join("devlib")]);
            let chip = if soc.family == Some(Family::A5) { "dav_3510" } else { &soc.name };
            let simulators = [host, home.join("tools")].map(|root| root.join("simulator"));
            let [in_host, in_tools] = simulators.map(|root| root.join(chip).join("lib"));
            folders.push(if in_host.is_dir() { in_host } else { in_tools });
        }
        None => warnings.note(
            Path::new("ASCEND_HOME_PATH"),
            text!(
                "not set, so the simulator's libraries are not added; source CANN's set_env.sh",
                "未设置，无法加入仿真器的库路径；请先 source CANN 的 set_env.sh"
            ),
        ),
    }
    let previous = env::var_os(LIBRARY_PATH).filter(|previous| !previous.is_empty());
    folders.extend(previous.iter().flat_map(env::split_paths));
    env::join_paths(folders).map_err(|_| {
        let cause = text!(
            "a folder with a colon in its path cannot go into {LIBRARY_PATH}",
            "路径中带冒号的目录无法加入 {LIBRARY_PATH}"
        );
        usage_error(
            cause,
            text!(
                "move the kernel library or CANN to a path without one",
                "请把 kernel 库或 CANN 移到不含冒号的路径下"
            ),
        )
    })
}
