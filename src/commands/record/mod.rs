//! Profiles an unmodified program through msPTI, CANN's tracing interface.
//!
//! The library in `preload/` is injected into the workload, and each of its processes writes a
//! spool. This side starts the workload, follows the spools, and turns each into a database.

mod collect;
mod database;
mod injection;
mod kinds;
mod live;
mod locate;
mod report;
mod rows;
mod run;
mod schema;
mod spool;
mod workload;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use self::collect::Collection;
pub use self::kinds::{Domain, Kind};
pub use self::live::Update;
pub use self::report::Report;
pub use self::run::{Request, record};
use self::spool::files_in;
use self::spool::format::SPOOL_EXTENSION;
use crate::base::error::file_error;
use crate::base::text::text;
use crate::read::unreadable;

/// The folder of one run's spools, inside its output folder, has a name that begins so.
const SPOOL_FOLDER_PREFIX: &str = "spool-";

/// What to record, and when.
pub struct Selection {
    pub kinds: Vec<Kind>,
    pub callbacks: Vec<Domain>,
    /// Empty for all.
    pub kept_domains: Vec<String>,
    pub excluded_domains: Vec<String>,
    pub delay: Option<Duration>,
    pub duration: Option<Duration>,
    pub flush_period: Duration,
}

impl Selection {
    /// The domains that msPTI itself can leave out, since their names are known beforehand.
    fn muted_domains(&self) -> Vec<String> {
        let (kept, default) = (&self.kept_domains, "default".to_owned());
        let unwanted = (!kept.is_empty() && !kept.contains(&default)).then_some(default);
        self.excluded_domains.iter().cloned().chain(unwanted).collect()
    }
}

/// Converts the spools that a run left behind, and leaves them as they are. `path` is its output
/// folder, the spool folder in that, or one spool.
pub fn recover(path: &Path, output: Option<&Path>) -> Result<Report> {
    let is_spool_folder = |folder: &Path| {
        folder
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(SPOOL_FOLDER_PREFIX))
    };
    let (mut folders, mut spools, mut home) = (Vec::new(), Vec::new(), path);
    if path.metadata().map_err(|cause| unreadable(path, &cause))?.is_dir() {
        let entries = path.read_dir().map_err(|cause| unreadable(path, &cause))?.flatten();
        folders = entries.map(|entry| entry.path()).filter(|it| is_spool_folder(it)).collect();
        folders.push(path.to_owned());
        folders.sort();
    } else {
        spools.push(path.to_owned());
        home = parent(path);
    }
    spools.extend(folders.iter().flat_map(|folder: &PathBuf| files_in(folder, SPOOL_EXTENSION)));
    if spools.is_empty() {
        let remedy = text!(
            "pass the output folder of an interrupted `record`; one that ends leaves none",
            "请指定被中断的那次 `record` 的输出目录；正常结束的 `record` 不会留下 spool 文件"
        );
        return Err(file_error(
            path,
            text!("there are no spools in it", "其中没有 spool 文件"),
            remedy,
        ));
    }
    let home = if is_spool_folder(home) { parent(home) } else { home };
    let mut collection = Collection::new(output.unwrap_or(home));
    collection.convert(spools);
    folders.iter().for_each(|folder| drop(collection.read_notes(folder)));
    Ok(collection.into_report(None))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."))
}
