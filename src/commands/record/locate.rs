//! Finds CANN's `libmspti.so`. It is never loaded into this process: without the rest of CANN,
//! loading it aborts.

use std::env;
use std::path::{self, Path, PathBuf};

use anyhow::Result;

use crate::base::error::file_error;
use crate::base::text::{Phrase, text};

pub const FILE_NAME: &str = "libmspti.so";
const USUAL_HOMES: [&str; 2] =
    ["/usr/local/Ascend/cann", "/usr/local/Ascend/ascend-toolkit/latest"];

pub const SOURCE_CANN: Phrase = Phrase(
    "run `source /usr/local/Ascend/cann/set_env.sh` (in older releases, \
    ascend-toolkit/set_env.sh) or the same for your CANN, or name the library with --mspti-lib",
    "请运行 `source /usr/local/Ascend/cann/set_env.sh`（旧版本为 ascend-toolkit/set_env.sh，以实际安装路径为准），或用 --mspti-lib 指定该库",
);

pub fn mspti(named: Option<&Path>) -> Result<PathBuf> {
    let found = match named {
        Some(folder) if folder.is_dir() => folder.join(FILE_NAME),
        Some(file) => file.to_owned(),
        None => usual_folders().map(|it| it.join(FILE_NAME)).find(|it| it.is_file()).ok_or_else(
            || {
                let cause = text!("not found under ASCEND_HOME_PATH, in LD_LIBRARY_PATH or under \
                /usr/local/Ascend; `record` needs CANN, so the workload was not started", "在 ASCEND_HOME_PATH、LD_LIBRARY_PATH 和 /usr/local/Ascend 中都找不到；`record` 依赖 CANN，因此没有启动程序");
                file_error(Path::new(FILE_NAME), cause, SOURCE_CANN)
            },
        )?,
    };
    if !found.is_file() {
        return Err(file_error(
            &found,
            text!("no such file, so the workload was not started", "文件不存在，因此没有启动程序"),
            SOURCE_CANN,
        ));
    }
    Ok(path::absolute(found)?)
}

fn usual_folders() -> impl Iterator<Item = PathBuf> {
    let home = env::var_os("ASCEND_HOME_PATH").filter(|home| !home.is_empty());
    let search_path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let searched = env::split_paths(&search_path).filter(|folder| folder != Path::new(""));
    let libraries = |home: &Path| home.join("lib64");
    (home.map(|home| libraries(home.as_ref())).into_iter())
        .chain(searched.collect::<Vec<_>>())
        .chain(USUAL_HOMES.map(|home| libraries(home.as_ref())))
}
