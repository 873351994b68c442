//! The tables that MindStudio Insight opens. Their names and shapes are its to decide.

mod groups;
mod matrix;
mod operations;
mod steps;

use std::hash::{Hash, Hasher};
use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHasher;

use self::groups::Groups;
use self::matrix::Matrix;
use self::operations::Operations;
use super::destination::Destination;
use crate::base::table::Cell;
use crate::job::Job;
use crate::model::Warning;
use crate::model::tables::{LinkRow, StepRow, Tables};

/// Which tables to write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parts {
    pub steps: bool,
    pub groups: bool,
    pub operations: bool,
    pub matrix: bool,
}

#[derive(Clone, Copy)]
pub struct Forms {
    /// The CSV and JSON files that go with a text export.
    pub files: bool,
    /// For the database, or for a recipe's CSV files.
    pub rows: bool,
}

impl Parts {
    /// What a notebook draws, in Python.
    pub fn chart(self) -> &'static str {
        match self {
            Self { steps: true, .. } => "bars(['Type', 'Index'], 'Computing')",
            Self { operations: true, .. } => {
                "bars(['rank_id', 'hccl_op_name'], 'elapsed_time', table=tables[FILES[1]])"
            }
            Self { matrix: true, .. } => {
                "bars(['src_rank', 'dst_rank'], 'bandwidth', table=tables[FILES[1]])"
            }
            _ => "bars(['rank_set'], 'group_name', 'count')",
        }
    }
}

pub struct Collector {
    parts: Parts,
    steps: Vec<(u32, StepRow)>,
    groups: Groups,
    operations: Operations,
    links: Vec<LinkRow>,
    /// A hash of all that was added, whichever parts are written.
    selection: FxHasher,
}

impl Collector {
    pub fn new(parts: Parts) -> Result<Self> {
        let (steps, groups, links, selection) = Default::default();
        Ok(Self { parts, steps, groups, operations: Operations::new()?, links, selection })
    }

    pub fn add(&mut self, rank: u32, tables: Tables) -> Result<()> {
        let steps = tables.steps.iter().flat_map(|row| row.values.map(|value| (row.id, value)));
        let operations = tables.operations.iter().map(|it| (it.key.step, it.record.times.start));
        let links = tables.links.iter().map(|row| (row.key.step, Some(row.load.time)));
        for (step, figure) in steps.chain(operations).chain(links) {
            (rank, step, figure.map(f64::to_bits)).hash(&mut self.selection);
        }
        self.steps.extend(tables.steps.into_iter().map(|row| (rank, row)));
        let keys = tables.operations.iter().map(|operation| &operation.key);
        keys.chain(tables.links.iter().map(|row| &row.key))
            .for_each(|key| self.groups.add(rank, key));
        if self.parts.matrix {
            self.links.extend(matrix::picks(tables.links));
        }
        if self.parts.operations { self.operations.add(rank, tables.operations) } else { Ok(()) }
    }

    pub fn has_communication(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn write(
        mut self,
        job: &Job,
        input: &Path,
        forms: Forms,
        to: &mut Destination,
    ) -> Result<Option<Warning>> {
        let matrix = Matrix::new(job, std::mem::take(&mut self.links));
        if forms.files {
            self.write_files(job, &matrix, to)?;
        }
        if forms.rows {
            self.write_rows(job, &matrix, to)?;
        }
        Ok(matrix.warning(input))
    }

    fn write_rows(self, job: &Job, matrix: &Matrix, to: &mut Destination) -> Result<()> {
        to.drop_outdated_tables(self.selection.finish() as i32, self.parts.steps)?;
        if self.parts.steps {
            steps::write_rows(job, &self.steps, to)?;
        }
        if self.parts.groups {
            self.groups.write_rows(job, to)?;
        }
        if self.parts.operations {
            self.operations.write_rows(to)?;
        }
        if self.parts.matrix { matrix.write_rows(to) } else { Ok(()) }
    }

    fn write_files(&self, job: &Job, matrix: &Matrix, to: &mut Destination) -> Result<()> {
        to.file("cluster_step_trace_time.csv", |out| steps::write_csv(job, &self.steps, out))?;
        to.file("communication_group.json", |out| self.groups.write_json(job, out))?;
        if self.parts.operations && !self.groups.is_empty() {
            to.file(OPERATIONS_FILE, |out| self.operations.write_json(&self.groups, out))?;
        }
        if self.parts.matrix && !self.groups.is_empty() {
            to.file(MATRIX_FILE, |out| matrix.write_json(&self.groups, out))?;
        }
        // Another mode's file stays only if it was made from the same figures.
        if to.changes_files() {
            to.drop_outdated_file(OPERATIONS_FILE);
            to.drop_outdated_file(MATRIX_FILE);
        }
        Ok(())
    }
}

const OPERATIONS_FILE: &str = "cluster_communication.json";
const MATRIX_FILE: &str = "cluster_communication_matrix.json";
const TOTAL: &str = "Total Op Info";

fn step_label(step: Option<i64>) -> String {
    step.map_or_else(|| "step".to_owned(), |step| format!("step{step}"))
}

/// The viewer reads these columns as strings, so an empty one is not NULL.
fn string(text: &str) -> Cell {
    Cell::Text(text.to_owned())
}

fn joined<'a>(ranks: impl IntoIterator<Item = &'a u32>, separator: &str) -> String {
    ranks.into_iter().map(u32::to_string).collect::<Vec<_>>().join(separator)
}

/// As Python prints a tuple.
fn tuple(ranks: &[u32]) -> String {
    format!("({}{})", joined(ranks, ", "), if ranks.len() == 1 { "," } else { "" })
}
