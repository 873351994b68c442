//! Follows the spools while they grow. The workload knows nothing of it, and never waits for it.

mod screen;
mod update;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use self::update::Monitor;
pub use self::update::Update;
use super::spool::format::SPOOL_EXTENSION;
use super::spool::{Spool, files_in};
use crate::base::error::{about, file_error};
use crate::base::text::{Language, text};
use crate::base::time::Nanos;
use crate::output::{console, json};

pub struct Live<'a> {
    on_screen: bool,
    feed: Option<(&'a Path, File)>,
    language: Language,
    monitors: BTreeMap<PathBuf, Monitor>,
}

impl<'a> Live<'a> {
    pub fn new(on_screen: bool, feed: Option<&'a Path>, language: Language) -> Result<Self> {
        let open = |path: &'a Path| {
            let file = File::options().create(true).append(true).open(path).map_err(|cause| {
                file_error(
                    path,
                    text!("cannot write: {cause}", "无法写入：{cause}"),
                    text!("choose another --live-json", "请为 --live-json 换一个路径"),
                )
            });
            file.map(|file| (path, file))
        };
        Ok(Self {
            on_screen,
            feed: feed.map(open).transpose()?,
            language,
            monitors: BTreeMap::new(),
        })
    }

    /// Shows what was added to the spools in `folder` since the last call.
    pub fn show(&mut self, folder: &Path, elapsed: Duration) {
        if !self.on_screen && self.feed.is_none() {
            return;
        }
        // A spool that cannot be read yet is tried again; its conversion reports a lasting fault.
        for path in files_in(folder, SPOOL_EXTENSION) {
            if let Entry::Vacant(entry) = self.monitors.entry(path)
                && let Ok(spool) = Spool::open(entry.key())
            {
                entry.insert(Monitor::new(spool));
            }
        }
        let elapsed = Nanos(elapsed.as_nanos() as i64);
        let monitors = self.monitors.values_mut();
        let mut updates: Vec<Update> =
            monitors.flat_map(|it| it.update(elapsed)).flatten().collect();
        // An open file would keep the space of a spool that was converted and removed.
        self.monitors.retain(|path, _| path.exists());
        updates.sort_by_key(|update| (update.rank, update.pid));
        if self.on_screen && !updates.is_empty() {
            console::print_aside(&screen::render(&updates, elapsed, self.language));
        }
        if let Some((path, file)) = &mut self.feed
            && let Err(cause) = updates.iter().try_for_each(|update| write_line(file, update))
        {
            let message = text!(
                "the feed ends here, and the recording goes on: {cause}",
                "实时输出到此结束，记录仍在继续：{cause}"
            );
            console::warn(&about(path, &message), self.language);
            self.feed = None;
        }
    }
}

/// In one write, so that the lines of several recorders do not mix.
fn write_line(file: &mut File, update: &Update) -> Result<()> {
    Ok(file.write_all(json::line(update, Language::English)?.as_bytes())?)
}
