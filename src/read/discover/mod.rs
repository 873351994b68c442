//! Finds the captures under a path, by content, at any depth and inside archives.

mod archive;
mod capture;
mod exports;
mod group;
mod kind;
mod others;
mod repeats;
mod results;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};
use rayon::prelude::*;
use walkdir::WalkDir;

use self::archive::Archive;
pub use self::capture::{Capture, as_warning, timestamp_in};
pub use self::exports::{newest_export, table_name};
use self::group::OUTPUT_FOLDER;
use self::group::Recognised;
use self::kind::may_have_content;
pub use self::kind::{FileKind, is_side_folder};
use super::input::{InputFile, Location, peek, unreadable};
use super::onboard;
use super::raw::device_of;
use crate::base::error::{about, file_error, usage_error};
use crate::base::text::{Phrase, Text, text};
use crate::model::Warning;

pub struct Discovery {
    /// By rank, then by path. Never empty.
    pub captures: Vec<Capture>,
    pub warnings: Vec<Warning>,
}

pub const WHAT_TO_PASS: Phrase = Phrase(
    "pass a folder that the profiler wrote (*_ascend_pt, *_ascend_ms or PROF_*), a folder or archive of them, or a trace, kernel table or profiler database",
    "请指定 profiler 生成的目录（*_ascend_pt、*_ascend_ms 或 PROF_*）、包含这些目录的上级目录或压缩包，或单个 trace、kernel 表、profiler 数据库",
);

struct Files {
    found: Vec<Recognised>,
    /// Those that can be read, recognised or not.
    all: Vec<InputFile>,
}

/// What a path holds.
pub enum Found {
    Captures(Discovery),
    /// The tables that `msprof op` wrote, where there is no profile.
    Onboard(Vec<InputFile>, Vec<Warning>),
}

pub fn discover(path: &Path) -> Result<Discovery> {
    match find(path)? {
        Found::Captures(discovery) => Ok(discovery),
        Found::Onboard(..) => Err(onboard::is_for_kernels(path)),
    }
}

pub fn find(path: &Path) -> Result<Found> {
    let metadata = path.metadata().map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => {
            let nearby = what_exists(path);
            let cause = text!("no such file or folder{nearby}", "文件或目录不存在{nearby}", nearby);
            usage_error(about(path, &cause), WHAT_TO_PASS)
        }
        _ => unreadable(path, &cause),
    })?;
    let mut warnings = Vec::new();
    let Files { mut found, mut all } = match metadata.is_dir() {
        true => recognise(walk(path, &mut warnings)?, &mut warnings)?,
        false if onboard::is_table(path) => Files { found: Vec::new(), all: tables_beside(path)? },
        false => given_file(InputFile::on_disk(path)?, &mut warnings)?,
    };
    let tables = Vec::from_iter(all.extract_if(.., |file| onboard::is_table(&file.path)));
    if let Some(table) = tables.first() {
        if !found.iter().any(|it| it.kind.is_analysable() || it.kind == FileKind::Raw) {
            return Ok(Found::Onboard(tables, warnings));
        }
        let message = text!(
            "output of `msprof op` is not read with profiles; pass this folder to `kernels`",
            "`msprof op` 的输出不与其他采集一起读取；请把该目录单独传给 `kernels`"
        );
        warnings.push(Warning::note(table.path.parent().unwrap_or(path), message));
    }
    let lone_file = metadata.is_file() && matches!(&found[..], [only] if only.file.path == path);
    if !lone_file {
        found.sort_by(|a, b| a.file.path.cmp(&b.file.path));
    }
    found.extend(side_files_above(if lone_file { path.parent().unwrap_or(path) } else { path }));
    let mut captures = group::into_captures(found, &mut warnings);
    // A device's raw data cannot be read without the host's.
    let host = path.with_file_name("host");
    if device_of(path).is_some() && host.is_dir() {
        all.extend(walk(&host, &mut warnings)?);
    }
    others::attach(&mut captures, all, path);
    match &mut captures[..] {
        [] => return Err(nothing_found(path, &warnings)),
        [only] if lone_file => only.info.path = path.to_owned(),
        _ => {}
    }
    Ok(Found::Captures(Discovery { captures, warnings }))
}

/// One table of `msprof op` stands for all of its launch.
fn tables_beside(table: &Path) -> Result<Vec<InputFile>> {
    let folder = table.parent().filter(|folder| !folder.as_os_str().is_empty());
    let entries = WalkDir::new(folder.unwrap_or(Path::new("."))).max_depth(1).sort_by_file_name();
    let paths = entries.into_iter().flatten().map(walkdir::DirEntry::into_path);
    paths.filter(|it| onboard::is_table(it)).map(|it| InputFile::on_disk(&it)).collect()
}

/// The entries of the nearest folder above a missing path, the likeliest first.
fn what_exists(missing: &Path) -> Text {
    const LISTED: usize = 8;
    let listing = missing.ancestors().find_map(|path| {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        Some((folder, path.file_name()?.to_string_lossy(), folder.read_dir().ok()?))
    });
    let Some((folder, wanted, entries)) = listing else { return Text::default() };
    let names = entries.flatten().map(|entry| entry.file_name()).filter(|name| !is_ignored(name));
    let mut names: Vec<String> = names.map(|name| name.to_string_lossy().into()).collect();
    names.sort_by_cached_key(|name| (strsim::levenshtein(name, &wanted), name.clone()));
    let (folder, more) = (folder.display(), names.len().saturating_sub(LISTED));
    let listed = names[..names.len() - more].join(", ");
    match names.len() {
        0 => text!("; {folder} is empty", "；{folder} 是空目录"),
        1..=LISTED => text!("; {folder} holds {listed}", "；{folder} 下有 {listed}"),
        _ => text!(
            "; {folder} holds {listed} and {more} more",
            "；{folder} 下有 {listed}，另有 {more} 项"
        ),
    }
}

fn nothing_found(path: &Path, warnings: &[Warning]) -> Error {
    let cause = match warnings.first() {
        Some(warning) => {
            let why = warning.text();
            text!("no usable profile found; {why}", "没有找到可用的 profile；{why}", why)
        }
        None if path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) => {
            text!("no profile found: the folder is empty", "没有找到 profile：目录为空")
        }
        None => {
            let below = WalkDir::new(path).into_iter().flatten().map(walkdir::DirEntry::into_path);
            hidden_profile(path, below).map_or(
                text!("no profile found in it", "其中没有找到 profile"),
                |folder| {
                    let folder = folder.display();
                    text!(
                        "hidden folders are not searched; pass {folder} itself",
                        "不会搜索隐藏目录；请直接指定 {folder}"
                    )
                },
            )
        }
    };
    file_error(path, cause, WHAT_TO_PASS)
}

fn walk(root: &Path, warnings: &mut Vec<Warning>) -> Result<Vec<InputFile>> {
    root.read_dir().map_err(|cause| unreadable(root, &cause))?;
    let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_ignored(entry.file_name()))
    {
        match entry {
            Ok(entry) if entry.file_type().is_file() => {
                files.extend(InputFile::on_disk(entry.path()).ok())
            }
            Ok(_) => {}
            Err(error) => {
                let (Some(path), Some(cause)) = (error.path(), error.io_error()) else { continue };
                // A dangling link matters only if its name is that of a profile's file.
                if cause.kind() != ErrorKind::NotFound || may_have_content(path) {
                    warnings.push(Warning::damage(
                        path,
                        text!("cannot be read: {cause}", "无法读取：{cause}"),
                    ));
                }
            }
        }
    }
    results::drop_results(&mut files);
    Ok(files)
}

/// Hidden files, macOS's resource forks, and results that look like input.
fn is_ignored(name: &std::ffi::OsStr) -> bool {
    let name = name.to_string_lossy();
    name.starts_with('.') || matches!(&*name, "__MACOSX" | "cluster_analysis_output")
}

/// The first hidden folder below `root` in which one of `files` may be a profile.
fn hidden_profile(root: &Path, files: impl Iterator<Item = PathBuf>) -> Option<PathBuf> {
    let is_hidden =
        |path: &&Path| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b"."));
    files.filter(|file| may_have_content(file) && !is_hidden(&&**file)).find_map(|file| {
        Some(file.ancestors().take_while(|above| *above != root).find(is_hidden)?.to_owned())
    })
}

/// An archive is left closed if a folder of its name holds a profile: it was unpacked there.
fn recognise(files: Vec<InputFile>, warnings: &mut Vec<Warning>) -> Result<Files> {
    let (archives, plain): (Vec<InputFile>, Vec<InputFile>) =
        files.into_iter().partition(|file| Archive::by_name(file).is_some());
    let Files { mut found, mut all } = recognise_plain(plain);
    let unpacked = found.iter().any(|found| found.kind.is_analysable());
    for (file, archive) in archives.iter().filter_map(|file| Some((file, Archive::by_name(file)?)))
    {
        let stem = file.plain_name().rsplit_once('.').map(|(stem, _)| stem.to_owned());
        let is_its_copy = |found: &Recognised| {
            found
                .file
                .path
                .iter()
                .any(|part| stem.as_ref().is_some_and(|stem| part.eq_ignore_ascii_case(stem)))
        };
        if unpacked && found.iter().any(is_its_copy) {
            continue;
        }
        match members(file, archive, warnings) {
            Ok(members) => {
                found.extend(members.found);
                all.extend(members.all);
            }
            Err(error) if archives.len() == 1 && !unpacked => return Err(error),
            Err(error) => warnings.push(as_warning(&file.path, &error)),
        }
    }
    Ok(Files { found, all })
}

fn members(file: &InputFile, archive: Archive, warnings: &mut Vec<Warning>) -> Result<Files> {
    let mut members = archive.members(file, warnings)?;
    let is_skipped = |member: &mut InputFile| {
        member.path.strip_prefix(&file.path).is_ok_and(|inner| inner.iter().any(is_ignored))
    };
    let skipped: Vec<InputFile> = members.extract_if(.., is_skipped).collect();
    for inner in members.iter().filter(|member| Archive::by_name(member).is_some()) {
        let message = text!(
            "an archive inside an archive is not opened; unpack the outer one",
            "不会打开压缩包内的压缩包；请先解压外层"
        );
        warnings.push(Warning::note(&inner.path, message));
    }
    results::drop_results(&mut members);
    let mut files = recognise_plain(members);
    if !files.found.iter().any(|found| found.kind.is_analysable()) {
        let hidden = hidden_profile(&file.path, skipped.into_iter().map(|member| member.path));
        let message = text!(
            "hidden folders are not searched; unpack the archive and pass this folder",
            "不会搜索隐藏目录；请先解压，再直接指定该目录"
        );
        warnings.extend(hidden.map(|folder| Warning::note(&folder, message)));
    }
    // Of a compressed tar, only what may be a result is unpacked.
    let is_packed = |member: &InputFile| matches!(member.location, Location::Disk);
    files.all.retain(|member| !is_packed(member));
    let kinds = || files.found.iter().map(|found| (found.kind, is_packed(&found.file)));
    if kinds().any(|it| it == (FileKind::Raw, true)) && !kinds().any(|(kind, _)| kind.is_timeline())
    {
        let message = text!(
            "raw data and sqlite folders are not read from a compressed tar; unpack it first",
            "无法读取压缩 tar 包中的原始数据和 sqlite 目录；请先解压"
        );
        warnings.push(Warning::damage(&file.path, message));
    }
    Ok(files)
}

fn recognise_plain(all: Vec<InputFile>) -> Files {
    let identify = |file: &InputFile| {
        let named = FileKind::by_name(&file.path);
        let is_unknown = || may_have_content(&file.path) && !kind::is_other_table(&file.path);
        let kind = named.or_else(|| is_unknown().then(|| FileKind::by_content(file))?)?;
        Some(Recognised { file: file.clone(), kind, named: named.is_some() })
    };
    Files { found: all.par_iter().filter_map(identify).collect(), all }
}

/// A file that the user named is taken by its content whatever its name, and must be usable.
fn given_file(file: InputFile, warnings: &mut Vec<Warning>) -> Result<Files> {
    if let Some(archive) = Archive::by_content(&file).or_else(|| Archive::by_name(&file)) {
        return members(&file, archive, warnings);
    }
    let (head, _) =
        peek(file.open_text(None)?, 4096).map_err(|cause| unreadable(&file.path, &cause))?;
    // What only resembles a profile goes to the reader, which can say what is wrong with it.
    let resembles = match head.trim_ascii_start().first() {
        None => {
            return Err(file_error(
                &file.path,
                text!("the file is empty", "文件为空"),
                super::input::COPY_AGAIN,
            ));
        }
        Some(b'[') => Some(FileKind::Trace),
        _ if head.starts_with(b"SQLite") || file.plain_name().ends_with(".db") => {
            Some(FileKind::Database)
        }
        _ => file.plain_name().ends_with(".csv").then_some(FileKind::KernelTable),
    };
    match FileKind::by_content(&file).or(FileKind::by_name(&file.path)).or(resembles) {
        Some(kind) if kind.is_analysable() => {
            Ok(Files { found: vec![Recognised { file, kind, named: true }], all: Vec::new() })
        }
        _ if file.plain_name().ends_with(".csv") => {
            Ok(Files { found: Vec::new(), all: vec![file] })
        }
        _ => Err(file_error(
            &file.path,
            text!(
                "not a trace, kernel table, step table or profiler database",
                "不是 trace、kernel 表、step 汇总表或 profiler 数据库"
            ),
            WHAT_TO_PASS,
        )),
    }
}

/// The rank and the settings are recorded beside the output folder, not in it.
fn side_files_above(folder: &Path) -> Vec<Recognised> {
    let above = folder.parent().filter(|_| folder.ends_with(OUTPUT_FOLDER));
    let list = |above: &Path| {
        if above.as_os_str().is_empty() { Path::new(".") } else { above }.read_dir().ok()
    };
    let names = above.and_then(list).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let side_file = |name| {
        let file = InputFile::on_disk(&above?.join(name)).ok()?;
        let kind = FileKind::by_name(&file.path)
            .filter(|kind| matches!(kind, FileKind::ProfilerInfo | FileKind::Metadata))?;
        Some(Recognised { file, kind, named: true })
    };
    names.filter_map(side_file).collect()
}
