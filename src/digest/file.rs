//! A digest on disk: one line of JSON that says what it is, then Zstandard-packed JSON with a
//! checksum.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Digest, Settings, v1, v2};
use crate::base::error::file_error;
use crate::base::text::{Phrase, Text, text};
use crate::base::wire::Wire;
use crate::model::Warning;
use crate::output::file::Staged;

pub const EXTENSION: &str = "digest";
const FORMAT: &str = "msprof-analyze digest";
const MAX_HEADER_BYTES: u64 = 1 << 20;
const MAKE_AGAIN: Phrase = Phrase(
    "run `msprof-analyze digest` again; it redoes only what is missing",
    "请重新运行 `msprof-analyze digest`，它只会补做缺失的部分",
);

#[derive(Clone, PartialEq)]
pub struct Header {
    pub format: String,
    pub version: u32,
    /// The version of the program that wrote it.
    pub program: String,
    pub rank: Option<u32>,
    /// The capture that it stands for.
    pub path: String,
    /// How many captures lay beside it, itself included.
    pub captures: usize,
    /// A hash of the configuration file, if there was one.
    pub config: Option<String>,
    pub step: Option<i64>,
    /// A hash of the names, sizes and times of the capture's files.
    pub fingerprint: String,
}

/// One capture: a digest per device, or else the reason why there is none.
#[derive(Default)]
pub struct Body {
    pub digests: Vec<Digest>,
    pub warnings: Vec<Warning>,
}

impl Header {
    pub fn new(
        rank: Option<u32>,
        path: &Path,
        captures: usize,
        settings: Settings,
        fingerprint: String,
    ) -> Self {
        Self {
            format: FORMAT.into(),
            version: v2::VERSION,
            program: env!("CARGO_PKG_VERSION").into(),
            rank,
            path: path.display().to_string(),
            captures,
            config: settings.config_hash(),
            step: settings.steps.step,
            fingerprint,
        }
    }
}

impl Settings<'_> {
    pub(super) fn config_hash(&self) -> Option<String> {
        std::fs::read(&self.config.path).ok().map(|content| hash(&content))
    }
}

pub fn hash(bytes: &[u8]) -> String {
    format!("{:032x}", twox_hash::XxHash3_128::oneshot(bytes))
}

pub fn stage(path: &Path, header: Header, body: Body) -> Result<Staged> {
    let (header, body) = (v1::Header::store(header), v2::Body::store(body));
    Staged::write(path, |out| {
        writeln!(out, "{}", serde_json::to_string(&header)?)?;
        let mut packer = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
        packer.include_checksum(true)?;
        io::copy(&mut &serde_json::to_vec(&body)?[..], &mut packer)?;
        packer.finish()?;
        Ok(())
    })
}

pub fn read_header(path: &Path) -> Result<Header> {
    Ok(open(path)?.0)
}

pub fn read_body(path: &Path) -> Result<Body> {
    let (_, parse_body, packed) = open(path)?;
    thread_local! {
        /// New memory for each of thousands of digests would take longer than unpacking them.
        static JSON: Cell<Vec<u8>> = const { Cell::new(Vec::new()) };
    }
    let mut json = JSON.take();
    json.clear();
    zstd::stream::copy_decode(packed, &mut json)
        .map_err(|cause| damaged(path, Text::verbatim(cause.to_string())))?;
    let mut body = parse_body(path, &json)?;
    JSON.set(json);
    body.digests.iter_mut().for_each(Digest::complete);
    Ok(body)
}

type BodyParser = fn(&Path, &[u8]) -> Result<Body>;

/// The header, and the parser for the rest of the file.
fn open(path: &Path) -> Result<(Header, BodyParser, BufReader<File>)> {
    /// The two fields that every version has.
    #[derive(Deserialize)]
    struct Label {
        format: String,
        version: u32,
    }
    let unreadable = |cause| {
        file_error(
            path,
            text!("cannot be read: {cause}", "无法读取：{cause}"),
            text!("check its permissions", "请检查文件权限"),
        )
    };
    let mut input = BufReader::new(File::open(path).map_err(unreadable)?);
    let mut line = Vec::new();
    input.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut line).map_err(unreadable)?;
    let label = serde_json::from_slice(&line).ok().filter(|label: &Label| label.format == FORMAT);
    match label.map(|label| label.version) {
        None => {
            Err(damaged(path, text!("it does not start as a digest does", "文件头不是摘要的格式")))
        }
        Some(v1::VERSION) => Ok((parse::<v1::Header, _>(path, &line)?, parse_v1, input)),
        Some(v2::VERSION) => {
            Ok((parse::<v1::Header, _>(path, &line)?, parse::<v2::Body, _>, input))
        }
        Some(other) => {
            let newest = v2::VERSION;
            Err(file_error(
                path,
                text!(
                    "the digest is of version {other}, and this program reads up to {newest}",
                    "摘要的版本为 {other}，本程序最高支持 {newest}"
                ),
                text!(
                    "make and read the digests with the same version of msprof-analyze",
                    "请用同一版本的 msprof-analyze 生成和读取摘要"
                ),
            ))
        }
    }
}

fn parse_v1(path: &Path, json: &[u8]) -> Result<Body> {
    let mut body = parse::<v1::Body, _>(path, json)?;
    body.digests.iter_mut().for_each(v2::upgrade);
    Ok(body)
}

fn parse<W: Wire<T> + DeserializeOwned, T>(path: &Path, json: &[u8]) -> Result<T> {
    let damaged = |cause: &dyn ToString| damaged(path, Text::verbatim(cause.to_string()));
    let text = str::from_utf8(json).map_err(|cause| damaged(&cause))?;
    serde_json::from_str(text).map(W::load).map_err(|cause| damaged(&cause))
}

fn damaged(path: &Path, cause: Text) -> Error {
    file_error(
        path,
        text!("the digest is damaged ({cause})", "摘要已损坏（{cause}）", cause),
        MAKE_AGAIN,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_released_digest_loses_nothing_when_it_is_written_as_the_current_version() {
        let root = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folders = ["fixtures/digest-v1", "../shared/data/released/digest-1"];
        let entries = folders.iter().flat_map(|folder| walkdir::WalkDir::new(root.join(folder)));
        let mut files: Vec<_> = entries.flatten().map(|entry| entry.into_path()).collect();
        files.retain(|path| path.extension().is_some_and(|end| end == EXTENSION));
        assert!(!files.is_empty());
        let folder = tempfile::tempdir().unwrap();
        for path in files {
            let (header, _, packed) = open(&path).unwrap();
            let stored = zstd::decode_all(packed).unwrap();
            let (copy, body) = (folder.path().join("copy"), parse::<v1::Body, _>(&path, &stored));
            let staged = stage(&copy, Header { version: v2::VERSION, ..header }, body.unwrap());
            staged.unwrap().publish().unwrap();
            let again = serde_json::to_vec(&v1::Body::store(read_body(&copy).unwrap())).unwrap();
            assert!(again == stored, "{}", path.display());
        }
    }
}
