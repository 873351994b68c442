//! Flags of `query`.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::presentation::Presentation;
use super::reading::{OfKind, Reading};
use super::{Exit, flags};
use crate::base::error::{failure, usage_error};
use crate::base::table::Table;
use crate::base::text::{Language, text};
use crate::commands::query::render::{Format, print};
use crate::commands::query::{Answer, Question, Request, Tables, expanded_sql, is_saved, manual};
use crate::output::{console, terminal};

const EXAMPLES: &str = "\
Examples:
  msprof-analyze query -d PATH window from=40ms to=50ms
  msprof-analyze query -d PATH slowest name='MatMul*'
  msprof-analyze query -d PATH 'SELECT type, sum(duration_us) FROM kernels GROUP BY type'";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A SELECT in SQLite's dialect, the name of a query from --list, or - for standard input
    #[arg(required_unless_present_any = ["list", "schema", "save"])]
    query: Option<String>,
    /// Values for the query's parameters
    #[arg(value_name = "NAME=VALUE")]
    parameters: Vec<String>,
    /// A profile, a folder or archive of profiles or digests, or a file that --save wrote
    #[arg(short = 'd', long, value_name = "PATH")]
    #[arg(required_unless_present_any = ["list", "schema", "sql"])]
    profiling_path: Option<PathBuf>,
    /// Show the named queries and their parameters
    #[arg(long, conflicts_with_all = ["query", "schema", "save", "sql"])]
    list: bool,
    /// Describe every table and column
    #[arg(long, conflicts_with_all = ["query", "save", "sql"])]
    schema: bool,
    /// Print the query's SQL, and do not run it
    #[arg(long, conflicts_with_all = ["save", "csv"])]
    sql: bool,
    /// Write all tables to an SQLite file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Print the rows as CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    presentation: Presentation,
    /// Read only these ranks, such as 0,4-7 [default: all]
    #[arg(long, alias = "ranks", value_name = "LIST", value_delimiter = ',', value_parser = flags::rank_range)]
    rank: Vec<RangeInclusive<u32>>,
    /// Keep only this step
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    step: Option<i64>,
    #[command(flatten)]
    of_kind: OfKind,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: &Arguments) -> Result<Exit> {
    let (question, language) = (arguments.question()?, arguments.presentation.language());
    match (&arguments.profiling_path, question) {
        _ if arguments.list => arguments.describe(manual::list_table(language), manual::list_text),
        (_, Some(question)) if arguments.sql => {
            let sql = expanded_sql(&question)?;
            let table = Table { headers: vec!["sql".into()], rows: vec![vec![sql.clone().into()]] };
            arguments.describe(table, |_| sql + "\n")
        }
        (Some(path), question) if !arguments.schema => arguments.answer(path, question.as_ref()),
        _ => arguments.describe(manual::schema_table(language), manual::schema_text),
    }?;
    Ok(Exit::Success)
}

impl Arguments {
    fn question(&self) -> Result<Option<Question>> {
        let query = match self.query.as_deref() {
            None => return Ok(None),
            Some("-") => std::io::read_to_string(std::io::stdin()).map_err(|cause| {
                failure(text!(
                    "cannot read the query from standard input: {cause}",
                    "无法从标准输入读取查询：{cause}"
                ))
            })?,
            Some(query) => query.to_owned(),
        };
        Question::new(query.trim(), &self.parameters, flags::time).map(Some)
    }

    fn format(&self) -> Format {
        match () {
            () if self.presentation.json => Format::Json,
            () if self.csv => Format::Csv,
            () => Format::Terminal,
        }
    }

    fn describe(&self, table: Table, text: impl FnOnce(Language) -> String) -> Result<()> {
        let (language, answer) =
            (self.presentation.language(), Answer::new(table.headers, Vec::new()));
        match self.format() {
            Format::Terminal => console::print(&text(language)),
            format => print(&answer, table.rows.into_iter().map(Ok), format, language),
        }
    }

    fn answer(&self, path: &Path, question: Option<&Question>) -> Result<()> {
        let (language, format) = (self.presentation.language(), self.format());
        let tables = self.tables(path, question)?;
        let warnings = tables.warnings();
        if let Err(refusal) = self.reading.accept(warnings.iter().any(|it| it.damage)) {
            self.presentation.warn(&warnings);
            return Err(refusal);
        }
        let file = self.save.as_deref().map(|file| tables.save(file)).transpose()?;
        let saved = file.as_ref().map(|it| it.display().to_string());
        match question {
            Some(question) => tables.ask(question, |answer, rows| {
                self.presentation.warn(&answer.warnings);
                let mut rows = rows.peekable();
                if format == Format::Terminal && rows.peek().is_none() {
                    console::note(&text!("no rows", "没有符合条件的行"), language);
                }
                print(&Answer { saved, ..answer }, rows, format, language)
            }),
            None if format == Format::Json => {
                self.presentation.warn(&warnings);
                let answer = Answer { saved, ..Answer::new(Vec::new(), warnings) };
                print(&answer, std::iter::empty(), format, language)
            }
            None => {
                self.presentation.warn(&warnings);
                console::print(terminal::written(file.as_slice(), language).trim_start())
            }
        }
    }

    fn tables(&self, path: &Path, question: Option<&Question>) -> Result<Tables> {
        let steps = self.of_kind.and(self.step);
        if is_saved(path) {
            let is_narrowed = !self.rank.is_empty() || steps.step.is_some() || steps.kind.is_some();
            if is_narrowed || self.save.is_some() || !self.reading.words().is_empty() {
                let path = path.display();
                return Err(usage_error(
                    text!(
                        "{path}: its tables are already made",
                        "{path}：其中的表已经生成，无法再改变"
                    ),
                    text!(
                        "leave out --rank, --step, --step-kind, --config, --source and --save; WHERE narrows the rows",
                        "请去掉 --rank、--step、--step-kind、--config、--source 和 --save；筛选行请用 WHERE"
                    ),
                ));
            }
            return Tables::open_saved(path, question);
        }
        let mut config = self.reading.config_of_advisor()?;
        config.keeps_all_evidence = true;
        let request = Request {
            path,
            settings: self.reading.settings(&config, steps),
            ranks: &self.rank.iter().cloned().flatten().collect(),
            language: self.presentation.language(),
        };
        Tables::load(&request, question, self.save.as_deref())
    }
}
