//! The members of zip and tar archives. Nothing is ever written under a member's own name.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use zip::CompressionMethod;

use super::kind::may_have_content;
use crate::base::error::file_error;
use crate::base::text::{escape_invalid, text};
use crate::model::Warning;
use crate::read::input::{COPY_AGAIN, InputFile, Location, is_packed, peek, spill, unreadable};
use crate::read::limits::Limit;

#[derive(Clone, Copy)]
pub enum Archive {
    Zip,
    Tar,
}

impl Archive {
    pub fn by_name(file: &InputFile) -> Option<Self> {
        match file.plain_name().rsplit_once('.')?.1 {
            "zip" => Some(Self::Zip),
            "tar" | "tgz" | "tzst" | "txz" | "tbz" | "tbz2" => Some(Self::Tar),
            _ => None,
        }
    }

    pub fn by_content(file: &InputFile) -> Option<Self> {
        let (head, _) = peek(file.open(None).ok()?, 262).ok()?;
        let zip = head.starts_with(b"PK\x03\x04").then_some(Self::Zip);
        zip.or((head.get(257..) == Some(b"ustar")).then_some(Self::Tar))
    }

    pub fn members(
        self,
        archive: &InputFile,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<InputFile>> {
        match self {
            Self::Zip => zip_members(archive, warnings),
            Self::Tar => tar_members(archive, warnings),
        }
    }
}

fn member_path(archive: &InputFile, name: &[u8]) -> PathBuf {
    let name = escape_invalid(name).replace('\\', "/");
    let parts = Path::new(&name).components().filter(|part| matches!(part, Component::Normal(_)));
    archive.path.join(parts.collect::<PathBuf>())
}

fn zip_members(archive: &InputFile, warnings: &mut Vec<Warning>) -> Result<Vec<InputFile>> {
    let broken = |cause| {
        file_error(
            &archive.path,
            text!("the archive cannot be read: {cause}", "无法读取压缩包：{cause}"),
            COPY_AGAIN,
        )
    };
    let file = File::open(&archive.path).map_err(|cause| unreadable(&archive.path, &cause))?;
    let mut zip = zip::ZipArchive::new(BufReader::new(file)).map_err(broken)?;
    let shared: Arc<Path> = archive.path.as_path().into();
    let mut members = Vec::new();
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index).map_err(broken)?;
        let path = member_path(archive, entry.name_raw());
        let deflated = entry.compression() == CompressionMethod::DEFLATE;
        let readable =
            !entry.encrypted() && (deflated || entry.compression() == CompressionMethod::STORE);
        match entry.data_start().filter(|_| entry.is_file()) {
            Some(offset) if readable => {
                let location = Location::Member {
                    archive: shared.clone(),
                    offset,
                    deflated,
                    checksum: Some(entry.crc32()),
                };
                members.push(InputFile { path, size: entry.compressed_size(), location });
            }
            Some(_) if may_have_content(&path) => {
                let message = text!(
                    "it is encrypted or packed by another method than deflate; unpack the archive first",
                    "该文件已加密或未使用 deflate 压缩；请先解压"
                );
                warnings.push(Warning::damage(&path, message));
            }
            _ => {}
        }
    }
    Ok(members)
}

/// A compressed tar can only be read from its start, so one pass copies out what may be needed.
fn tar_members(archive: &InputFile, warnings: &mut Vec<Warning>) -> Result<Vec<InputFile>> {
    let mut members = Vec::new();
    let mut list = || -> io::Result<()> {
        let mut head = Vec::new();
        let file = File::open(&archive.path)?;
        (&file).take(4).read_to_end(&mut head)?;
        if !is_packed(&head) {
            return list_plain_tar(archive, &mut members);
        }
        let mut tar =
            tar::Archive::new(BufReader::new(archive.open(None).map_err(io::Error::other)?));
        for entry in tar.entries()? {
            let mut entry = entry?;
            let path = member_path(archive, &entry.path_bytes());
            if entry.header().entry_type().is_file() {
                let location = match may_have_content(&path) {
                    true => Location::Unpacked(Arc::new(spill(&mut entry)?)),
                    false => Location::Disk,
                };
                members.push(InputFile { path, size: entry.size(), location });
            }
        }
        // The checksum comes last.
        io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop)
    };
    match list() {
        Err(cause)
            if members.is_empty()
                || Limit::behind(&cause).is_some()
                || cause.kind() == io::ErrorKind::StorageFull =>
        {
            return Err(unreadable(&archive.path, &cause));
        }
        Err(cause) => {
            let message = text!(
                "the archive is cut off or damaged: {cause}",
                "压缩包被截断或已损坏：{cause}"
            );
            warnings.push(Warning::damage(&archive.path, message));
        }
        Ok(()) => {}
    }
    Ok(members)
}

fn list_plain_tar(archive: &InputFile, members: &mut Vec<InputFile>) -> io::Result<()> {
    let shared: Arc<Path> = archive.path.as_path().into();
    let mut tar = tar::Archive::new(File::open(&archive.path)?);
    let mut end = 0;
    for entry in tar.entries_with_seek()? {
        let entry = entry?;
        let (offset, size) = (entry.raw_file_position(), entry.size());
        end = offset.saturating_add(size);
        if entry.header().entry_type().is_file() {
            let location = Location::Member {
                archive: shared.clone(),
                offset,
                deflated: false,
                checksum: None,
            };
            members.push(InputFile {
                path: member_path(archive, &entry.path_bytes()),
                size,
                location,
            });
        }
    }
    // A whole archive ends in empty blocks.
    if end.saturating_add(512) > archive.size {
        Err(io::ErrorKind::UnexpectedEof.into())
    } else {
        Ok(())
    }
}
