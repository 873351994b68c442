//! RecSDK's `config.toml`.

use std::io::Read;
use std::path::Path;

use anyhow::Result;
use toml::{Table, Value};

use super::InputFile;
use super::lines::{open_text, unreadable};
use crate::base::error::file_error;
use crate::base::text::{Text, text};
use crate::model::Warning;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The least share of the weight, from 0 to 1, that a function needs to be reported.
    pub threshold: f64,
    /// Frame names that are left out of the report.
    pub ignores: Vec<String>,
    /// In track order.
    pub pipes: Vec<Pipe>,
}

/// A stage of the MxRec pipeline, and the timers that it logs.
#[derive(Clone, Debug, PartialEq)]
pub struct Pipe {
    pub name: String,
    pub timers: Vec<String>,
}

impl Default for Config {
    fn default() -> Self {
        let pipe = |name: &str, timers: &[&str]| Pipe {
            name: name.to_owned(),
            timers: timers.iter().map(|&timer| timer.to_owned()).collect(),
        };
        let pipes = vec![
            pipe("key_process", &["getBatchData", "getAndProcess"]),
            pipe("process_emb_info", &["getAndSendTensors"]),
            pipe("lookup_swap_addr", &["lookupAddrs"]),
            pipe("embedding_recv", &["EmbeddingRecv", "EmbeddingUpdate", "SendH2DEmb"]),
        ];
        Self { threshold: 0.05, ignores: vec!["[libc.so.6]".to_owned()], pipes }
    }
}

/// What is wrong with a file, and the remedy.
type Fault = (Text, Text);

impl Config {
    /// Whether a file is RecSDK's, even if it has a fault. Many programs have a `config.toml`.
    pub fn is_in(path: &Path) -> bool {
        let read = || InputFile::on_disk(path).and_then(|file| file.read_text()).ok();
        let Some(content) = path.is_file().then(read).flatten() else { return false };
        let Ok(tables) = content.parse::<Table>() else {
            return content.lines().any(|line| ["[perf]", "[mxrec]"].contains(&line.trim()));
        };
        let is_ours = |key: &String| {
            ["threshold", "ignores"].iter().any(|ours| strsim::levenshtein(ours, key) <= 2)
        };
        let perf = tables.get("perf").and_then(Value::as_table);
        tables.contains_key("mxrec") || perf.is_some_and(|perf| perf.keys().any(is_ours))
    }

    pub fn load(path: &Path) -> Result<(Self, Vec<Warning>)> {
        let mut content = Vec::new();
        open_text(path, None)?
            .read_to_end(&mut content)
            .map_err(|cause| unreadable(path, cause))?;
        let mut warnings = Vec::new();
        let mut unknown = |key: &str| {
            let message = text!(
                "`{key}` is not used; settings belong under [perf] or [mxrec]",
                "`{key}` 未被使用；配置项应写在 [perf] 或 [mxrec] 下"
            );
            warnings.push(Warning::note(path, message));
        };
        let config = Self::parse(&String::from_utf8_lossy(&content), &mut unknown);
        Ok((config.map_err(|(cause, remedy)| file_error(path, cause, remedy))?, warnings))
    }

    fn parse(content: &str, unknown: &mut dyn FnMut(&str)) -> Result<Self, Fault> {
        let tables: Table = content.parse().map_err(|error: toml::de::Error| {
            let before = error.span().and_then(|span| content.get(..span.start)).unwrap_or("");
            let line = before.matches('\n').count() + 1;
            let fault = error.message();
            (
                text!("line {line}: {fault}", "第 {line} 行有误：{fault}"),
                text!("correct the TOML on that line", "请修正该行的 TOML 语法"),
            )
        })?;
        let mut config = Self::default();
        for (key, value) in &tables {
            match (key.as_str(), value.as_table()) {
                ("perf", Some(table)) => config.set_perf(table)?,
                ("mxrec", Some(table)) => config.pipes = pipes(table)?,
                ("perf" | "mxrec", None) => {
                    return Err((
                        text!("`{key}` is not a table", "`{key}` 不是 TOML 表"),
                        text!("write [perf] or [mxrec]", "请写成 [perf] 或 [mxrec]"),
                    ));
                }
                _ => unknown(key),
            }
        }
        Ok(config)
    }

    fn set_perf(&mut self, table: &Table) -> Result<(), Fault> {
        for (key, value) in table {
            match key.as_str() {
                "threshold" => {
                    let number = value.as_float().or(value.as_integer().map(|whole| whole as f64));
                    let share = number.filter(|share| (0.0..=1.0).contains(share));
                    let cause = text!(
                        "[perf] threshold is {value}, not a number from 0 to 1",
                        "[perf] 的 threshold 为 {value}，应为 0 到 1 之间的数"
                    );
                    self.threshold = share.ok_or((
                        cause,
                        text!("write threshold = 0.05 for 5%", "例如 5% 应写成 threshold = 0.05"),
                    ))?;
                }
                "ignores" => self.ignores = names("perf", key, value)?,
                _ => {
                    let cause = text!("[perf] has no key `{key}`", "[perf] 没有配置项 `{key}`");
                    return Err((
                        cause,
                        text!(
                            "its keys are `threshold` and `ignores`",
                            "可用的配置项为 `threshold` 和 `ignores`"
                        ),
                    ));
                }
            }
        }
        Ok(())
    }
}

fn pipes(table: &Table) -> Result<Vec<Pipe>, Fault> {
    let mut pipes: Vec<Pipe> = Vec::new();
    for (name, value) in table {
        let mut timers: Vec<String> = Vec::new();
        for timer in names("mxrec", name, value)? {
            if let Some(other) = pipes.iter().find(|pipe| pipe.timers.contains(&timer)) {
                let other = &other.name;
                let cause = text!(
                    "[mxrec] lists `{timer}` in both {other} and {name}",
                    "[mxrec] 中的 `{timer}` 同时出现在 {other} 和 {name} 中"
                );
                return Err((
                    cause,
                    text!("keep each timer in one pipe", "每个计时项只能属于一个 pipe"),
                ));
            } else if !timers.contains(&timer) {
                timers.push(timer);
            }
        }
        pipes.push(Pipe { name: name.clone(), timers });
    }
    if pipes.iter().all(|pipe| pipe.timers.is_empty()) {
        return Err((
            text!("[mxrec] lists no timers", "[mxrec] 中没有任何计时项"),
            text!("remove the table to use the default pipes", "删除该表即可使用默认的 pipe"),
        ));
    }
    Ok(pipes)
}

fn names(table: &str, key: &str, value: &Value) -> Result<Vec<String>, Fault> {
    let name = |item: &Value| item.as_str().filter(|name| !name.is_empty()).map(str::to_owned);
    let names = value.as_array().and_then(|items| items.iter().map(name).collect());
    let cause = text!(
        "[{table}] {key} is {value}, not a list of names",
        "[{table}] 的 {key} 为 {value}，应为名称列表"
    );
    names.ok_or((
        cause,
        text!(r#"write it as ["first", "second"]"#, "请写成 [\"first\", \"second\"] 的形式"),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pipes_keep_the_order_of_the_file_and_replace_the_defaults() {
        let content = "[mxrec]\nzeta = ['z']\nalpha = ['a', 'b']\n[perf]\nthreshold = 1\n[other]";
        let mut unknown = Vec::new();
        let config = Config::parse(content, &mut |key| unknown.push(key.to_owned())).unwrap();
        let names: Vec<&str> = config.pipes.iter().map(|pipe| pipe.name.as_str()).collect();
        assert_eq!(names, ["zeta", "alpha"]);
        assert_eq!((config.threshold, config.ignores), (1.0, vec!["[libc.so.6]".to_owned()]));
        assert_eq!(unknown, ["other"]);
    }

    #[test]
    fn faults_name_the_key_or_the_line() {
        for (content, expected) in [
            ("[perf]\n\nthreshold = = 1", "line 3"),
            ("[perf]\nthreshold = 5", "threshold is 5"),
            ("[perf]\nthreshold = nan", "threshold is nan"),
            ("[perf]\ntreshold = 0.1", "no key `treshold`"),
            ("[perf]\nignores = 'main'", "ignores is \"main\""),
            ("perf = 1", "`perf` is not a table"),
            ("[mxrec]\na = ['t']\nb = ['t']", "`t` in both a and b"),
            ("[mxrec]\na = ['']", "[mxrec] a is"),
            ("[mxrec]", "no timers"),
        ] {
            let (cause, _) = Config::parse(content, &mut |_| {}).unwrap_err();
            assert!(cause.en.contains(expected), "{cause:?}");
        }
    }
}
