//! Types that one SQL query makes from a database's table.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rusqlite::types::ValueRef;

use super::{MaybeSheet, Method, View, need};
use crate::base::table::Cell;
use crate::commands::export::sheet::{Sheet, Sink, headers};
use crate::read::sources::Found;
use crate::read::sqlite::{Database, Field};

pub type Rows = Vec<Vec<Cell>>;

#[derive(Clone, Copy)]
pub struct Query {
    /// A file of the `sqlite` folders, or `None` for the unified database.
    file: Option<&'static str>,
    table: &'static str,
    /// `{table}` stands for the table, and `?1` for the device.
    sql: &'static str,
    finish: Option<fn(View, &mut Rows)>,
}

pub const fn unified(table: &'static str, sql: &'static str) -> Query {
    Query { file: None, table, sql, finish: None }
}

pub const fn sqlite(file: &'static str, table: &'static str, sql: &'static str) -> Query {
    Query { file: Some(file), ..unified(table, sql) }
}

impl Query {
    pub const fn method(self) -> Method {
        Method::Query(self)
    }

    /// A method in which `finish` reworks the rows.
    pub const fn then(self, finish: fn(View, &mut Rows)) -> Method {
        Method::Query(Self { finish: Some(finish), ..self })
    }

    /// What was collected for the whole machine is in the host's folder.
    fn database(&self, View { sources, device, .. }: View) -> Option<Arc<Database>> {
        let has_table = |database: &Arc<Database>| database.has(self.table);
        let Some(file) = self.file else {
            return Some(sources.unified()?.database.clone()).filter(has_table);
        };
        let own = sources.device_sides().filter(|side| side.device == Some(device));
        let sides = own.chain(sources.host_side());
        sides.filter_map(|side| sources.sqlite(side, file)).find(has_table)
    }

    fn sql(&self) -> String {
        self.sql.replace("{table}", self.table)
    }

    /// All the rows, if there are any.
    pub fn rows(&self, view: View) -> Result<Option<Found<Rows>>> {
        let (database, mut rows) = (need!(self.database(view)), Vec::new());
        run(&database, &self.sql(), view.device, &mut |row| {
            rows.push(row.to_vec());
            Ok(())
        })?;
        Ok(Found::any(&database.path, rows))
    }

    pub fn sheet<'a>(&self, view: View<'a>) -> MaybeSheet<'a> {
        if let Some(finish) = self.finish {
            let mut found = need!(self.rows(view)?);
            finish(view, &mut found.data);
            return view.sheet(&found.origin, found.data);
        }
        let (database, sql, mut has_rows) = (need!(self.database(view)), self.sql(), false);
        run(&database, &format!("SELECT 1 WHERE EXISTS ({sql})"), view.device, &mut |_| {
            has_rows = true;
            Ok(())
        })?;
        let origin: PathBuf = database.path.clone();
        let rows = Box::new(move |sink: &mut Sink| run(&database, &sql, view.device, sink));
        Ok(has_rows.then(|| Sheet {
            origin,
            headers: headers(view.columns),
            rows,
            is_filtered: false,
        }))
    }
}

fn run(database: &Database, sql: &str, device: u32, sink: &mut Sink) -> Result<()> {
    let cell = |field: &Field| match field.0 {
        ValueRef::Integer(value) => value.into(),
        ValueRef::Real(value) => value.into(),
        _ => Cell::copied(field.text().trim_matches(['\0', ' '])),
    };
    database.query(sql, device.into(), |fields| sink(&fields.iter().map(cell).collect::<Vec<_>>()))
}
