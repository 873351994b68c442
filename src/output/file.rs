//! Output files appear whole or not at all.

use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Error, Result};

use crate::base::error::file_error;
use crate::base::process::{Temporary, uninterrupted};
use crate::base::text::text;

/// A finished file under a temporary name. Dropping it removes it, so a command that writes
/// several files stages them all before it publishes any.
pub struct Staged {
    temporary: Temporary,
    path: PathBuf,
}

impl Staged {
    /// Runs `fill` on a temporary file beside `path`, creating folders as needed.
    pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let folder = folder.unwrap_or(Path::new("."));
        fs::create_dir_all(folder).map_err(|cause| unwritable(folder, cause))?;
        // Opening the file here gives it the usual permissions; `tempfile` would make it private.
        let create = || {
            Ok(tempfile::Builder::new()
                .make_in(folder, |name| fs::File::create_new(name))?
                .keep()?)
        };
        let (file, temporary) =
            Temporary::create(create).map_err(|cause| unwritable(path, cause))?;
        let mut writer = BufWriter::with_capacity(1 << 16, file);
        fill(&mut writer).map_err(|error| match error.downcast::<std::io::Error>() {
            Ok(cause) => unwritable(path, cause),
            Err(other) => other,
        })?;
        writer.flush().map_err(|cause| unwritable(path, cause))?;
        Ok(Self { temporary, path: path.to_owned() })
    }

    pub fn bytes(path: &Path, content: &[u8]) -> Result<Self> {
        Self::write(path, |out| Ok(out.write_all(content)?))
    }

    /// Opens the finished file, for another output that embeds it.
    pub fn reopen(&self) -> Result<fs::File> {
        fs::File::open(self.temporary.path()).map_err(|cause| unwritable(&self.path, cause))
    }

    /// For a library that opens the file itself.
    pub fn temporary_path(&self) -> &Path {
        &self.temporary
    }

    /// Gives the file its real name, replacing any file of that name.
    pub fn publish(self) -> Result<PathBuf> {
        uninterrupted(|| self.rename(&self.path))
    }

    /// The same for several files, which a signal then cannot part.
    pub fn publish_all(files: impl IntoIterator<Item = Self>) -> Result<Vec<PathBuf>> {
        let files = Vec::from_iter(files);
        uninterrupted(|| files.iter().map(|file| file.rename(&file.path)).collect())
    }

    /// Gives the file this name in its folder, unless the name is taken.
    pub fn publish_if_free(&self, path: &Path) -> Result<bool> {
        match fs::hard_link(self.temporary.path(), path) {
            Ok(()) => Ok(true),
            Err(_) if path.symlink_metadata().is_ok() => Ok(false),
            // Not every file system has links.
            Err(_) => uninterrupted(|| self.rename(path)).map(|_| true),
        }
    }

    fn rename(&self, path: &Path) -> Result<PathBuf> {
        fs::rename(self.temporary.path(), path).map_err(|cause| unwritable(path, cause))?;
        Ok(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether publishing it would replace a file of other content.
    pub fn would_replace_other(&self) -> bool {
        self.path.exists() && !is_same_content(&self.path, &self.temporary).unwrap_or(false)
    }

    /// The same under another name in that folder.
    pub fn publish_as(self, path: PathBuf) -> Result<PathBuf> {
        Self { path, ..self }.publish()
    }
}

fn is_same_content(one: &Path, other: &Path) -> io::Result<bool> {
    let mut one = BufReader::new(fs::File::open(one)?);
    let mut other = BufReader::new(fs::File::open(other)?);
    loop {
        let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
        let count = ours.len().min(theirs.len());
        if count == 0 || ours[..count] != theirs[..count] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        one.consume(count);
        other.consume(count);
    }
}

/// `YYYYMMDDhhmmss` for a file's name. Several runs can fall in one second, so the time advances
/// until `path` does not exist. Hold the folder's lock until the file is published.
pub fn free_time(mut time: jiff::civil::DateTime, path: impl Fn(&str) -> PathBuf) -> String {
    loop {
        let digits = time.strftime("%Y%m%d%H%M%S").to_string();
        if !path(&digits).exists() {
            return digits;
        }
        time += std::time::Duration::from_secs(1);
    }
}

/// Fails if an output would replace an input, another output or a folder. `flag` moves them.
pub fn ensure_apart(outputs: &[&Path], inputs: &[&Path], flag: &str) -> Result<()> {
    let inputs: Vec<PathBuf> = inputs.iter().flat_map(fs::canonicalize).collect();
    for (index, output) in outputs.iter().enumerate() {
        let cause = if fs::canonicalize(output).is_ok_and(|real| inputs.contains(&real)) {
            text!("an output would replace this input", "输出会覆盖这个输入文件")
        } else if outputs[..index].contains(output) {
            text!("two outputs would have this name", "有两个输出文件同名")
        } else if output.is_dir() || output.as_os_str().as_encoded_bytes().ends_with(b"/") {
            text!(
                "this is a folder, where a file is to be written",
                "这是一个目录，而此处需要写入文件"
            )
        } else {
            continue;
        };
        return Err(file_error(
            output,
            cause,
            text!("choose another place with {flag}", "请用 {flag} 换一个位置"),
        ));
    }
    Ok(())
}

pub fn unwritable(path: &Path, cause: std::io::Error) -> Error {
    let remedy = text!(
        "choose an output folder that you can write to and that has free space",
        "请选择可写且有剩余空间的输出目录"
    );
    file_error(path, text!("cannot write: {cause}", "无法写入：{cause}"), remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("report.html");
        Staged::bytes(&path, b"old").unwrap().publish().unwrap();
        let failed = Staged::write(&path, |out| {
            out.write_all(b"half")?;
            Err(std::io::Error::other("out of rows").into())
        });
        assert!(failed.is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
