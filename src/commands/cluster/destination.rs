//! Where tables go: into `cluster_analysis.db`, or each into a CSV file.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::ValueEnum;

use super::notebook;
use super::recipes::NamedTable;
use crate::base::error::{describe_io, file_error};
use crate::base::table::{Cell, Table};
use crate::base::text::{Text, text};
use crate::base::time::Timestamp;
use crate::output::csv;
use crate::output::database::Database;
use crate::output::file::Staged;
use crate::output::lock::FolderLock;
use crate::output::workbook::{self, Sheet};

const DATABASE: &str = "cluster_analysis.db";
/// The tables that MindStudio Insight reads together.
const VIEWER_TABLES: [&str; 8] = [
    "ClusterStepTraceTime",
    "ClusterBaseInfo",
    "HostInfo",
    "RankDeviceMap",
    "CommunicationGroupMapping",
    "ClusterCommunicationTime",
    "ClusterCommunicationBandwidth",
    "ClusterCommunicationMatrix",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Export {
    /// Tables in cluster_analysis.db
    Db,
    /// CSV and JSON files, or a workbook for each rank
    Text,
    /// CSV files, and a Jupyter notebook that shows them
    Notebook,
}

#[derive(Clone, Copy)]
pub enum TimeUnit {
    Micros,
    Millis,
}

/// A table's name in the database, and that of its CSV file.
#[derive(Clone, Copy)]
pub struct TableName(pub &'static str, pub &'static str);

pub struct Destination {
    folder: PathBuf,
    database: Option<Database>,
    files: Vec<Staged>,
    outdated: Vec<PathBuf>,
    /// Several modes may run at once, and each adds to what the one before it left.
    _lock: FolderLock,
}

impl Destination {
    pub fn new(folder: &Path, export: Export) -> Result<Self> {
        let _lock = FolderLock::acquire(folder)?;
        let database = || Database::update(&folder.join(DATABASE));
        let database = (export == Export::Db).then(database).transpose()?;
        Ok(Self {
            folder: folder.to_owned(),
            database,
            files: Vec::new(),
            outdated: Vec::new(),
            _lock,
        })
    }

    /// `columns` is as in SQL: `step TEXT, rank_id INTEGER`. A viewer takes a table for a sign that
    /// its data exists, so the database gets no empty one.
    pub fn stream(
        &mut self,
        TableName(table, file): TableName,
        columns: &'static str,
        rows: impl Iterator<Item = Result<Vec<Cell>>>,
    ) -> Result<()> {
        let columns: Vec<_> = columns.split(',').filter_map(|c| c.trim().split_once(' ')).collect();
        let mut rows = rows.peekable();
        match &self.database {
            Some(database) if rows.peek().is_none() => database.remove(table),
            Some(database) => database.replace(table, &columns, rows),
            None => self.file(file, |out| csv::write(out, columns.iter().map(|c| c.0), rows)),
        }
    }

    /// A recipe's table, even an empty one. In a CSV file, columns such as `MeanNs` are in `unit`.
    pub fn table(
        &mut self,
        NamedTable { name, file, table }: NamedTable,
        unit: TimeUnit,
    ) -> Result<()> {
        let Some(database) = &self.database else {
            if file.ends_with(".xlsx") {
                let bytes = workbook::build(&[Sheet::new("Sheet1", table)])?.save_to_buffer()?;
                return self.file(&file, |out| Ok(out.write_all(&bytes)?));
            }
            let (suffix, nanos_in_one) = match unit {
                TimeUnit::Micros => ("(Us)", 1e3),
                TimeUnit::Millis => ("(Ms)", 1e6),
            };
            let in_nanos: Vec<bool> = table.headers.iter().map(|h| h.ends_with("Ns")).collect();
            let convert = |(cell, &in_nanos): (&Cell, &bool)| match *cell {
                // A date has more digits than a double holds.
                Cell::Integer(nanos) if in_nanos && nanos > 1 << 53 => Timestamp(nanos).into(),
                Cell::Integer(nanos) if in_nanos => Cell::Number(nanos as f64 / nanos_in_one),
                Cell::Number(nanos) if in_nanos => Cell::Number(nanos / nanos_in_one),
                _ => cell.clone(),
            };
            let rows =
                table.rows.iter().map(|row| Ok(row.iter().zip(&in_nanos).map(convert).collect()));
            let headers = table.headers.iter().map(|header| match header.strip_suffix("Ns") {
                Some(stem) => format!("{stem}{suffix}"),
                None => header.clone(),
            });
            return self.file(&file, |out| csv::write(out, headers, rows));
        };
        let Table { headers, rows } = table;
        let cells = |column: usize| rows.iter().map(move |row| &row[column]);
        let kind = |column| match cells(column).find(|cell| **cell != Cell::Empty) {
            Some(Cell::Integer(_)) => "INTEGER",
            Some(Cell::Number(_)) => "REAL",
            _ => "TEXT",
        };
        let columns: Vec<_> =
            headers.iter().zip(0..).map(|(h, at)| (h.as_str(), kind(at))).collect();
        database.replace(&name, &columns, rows.into_iter().map(Ok))
    }

    /// Files that were written elsewhere, to be published with the rest.
    pub fn adopt(&mut self, files: Vec<Staged>) {
        self.files.extend(files);
    }

    /// For the CSV files so far.
    pub fn notebook(&mut self, mode: &str, summary: &Text, chart: &str) -> Result<()> {
        let names = self.files.iter().filter_map(|it| it.path().strip_prefix(&self.folder).ok());
        let names = names.map(|name| name.to_string_lossy().into_owned());
        let names = Vec::from_iter(names.filter(|name| name.ends_with(".csv")));
        let content = notebook::build(mode, &summary.en, &names, chart);
        self.file(notebook::FILE_NAME, |out| Ok(writeln!(out, "{content:#}")?))
    }

    pub fn file(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut dyn std::io::Write) -> Result<()>,
    ) -> Result<()> {
        self.files.push(Staged::write(&self.folder.join(name), fill)?);
        Ok(())
    }

    /// Makes the viewer's tables in the database describe one input. `selection` stands for its
    /// ranks, steps and figures; tables that were made from another selection are dropped.
    pub fn drop_outdated_tables(&self, selection: i32, rewrites_base_info: bool) -> Result<()> {
        let Some(database) = &self.database else { return Ok(()) };
        let is_other = database.pragma("application_id")? != selection;
        if is_other {
            VIEWER_TABLES.iter().try_for_each(|table| database.remove(table))?;
            database.set_pragma("application_id", selection)?;
        }
        // MindStudio Insight turns `ClusterBaseInfo` into its own form only while these two are unset.
        if is_other || rewrites_base_info {
            database.remove("status_info")?;
            database.set_pragma("user_version", 0)?;
        }
        Ok(())
    }

    /// Whether any file so far differs from an earlier run's.
    pub fn changes_files(&self) -> bool {
        self.files.iter().any(Staged::would_replace_other)
    }

    /// Removes an earlier run's file, unless this run has written one of that name.
    pub fn drop_outdated_file(&mut self, name: &str) {
        let path = self.folder.join(name);
        self.outdated.extend(self.files.iter().all(|file| file.path() != path).then_some(path));
    }

    /// Nothing has its real name before everything is written.
    pub fn publish(mut self) -> Result<Vec<PathBuf>> {
        if let Some(database) = self.database.take() {
            self.files.push(database.finish()?);
            // SQLite would apply the old file's journal to the new one.
            let journals = ["-wal", "-shm", "-journal"]
                .map(|end| self.folder.join(format!("{DATABASE}{end}")));
            self.outdated.extend(journals);
        }
        for path in self.outdated.iter().filter(|path| path.exists()) {
            std::fs::remove_file(path).map_err(|cause| {
                file_error(
                    path,
                    describe_io(&cause),
                    text!("remove this outdated file", "请手动删除这个过期文件"),
                )
            })?;
        }
        Staged::publish_all(self.files)
    }
}
