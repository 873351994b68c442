//! The tables of a database, and their columns.

use std::collections::BTreeMap;

use rusqlite::Connection;

#[derive(Default)]
pub struct Table {
    pub columns: Vec<Column>,
    /// Its first page, unless only SQLite can tell its rows: where it has no row ids, is virtual,
    /// or has columns with defaults or formulas.
    pub root: Option<u32>,
}

pub struct Column {
    /// In lower case.
    pub name: String,
    /// It is stored as NULL, and stands for the row's id.
    pub is_row_id: bool,
    /// Its whole numbers are stored as integers.
    pub is_real: bool,
}

impl Table {
    /// The first of several spellings, separated by `|`, that the table has.
    pub fn position(&self, spellings: &str) -> Option<usize> {
        let find = |name| self.columns.iter().position(|it| it.name.eq_ignore_ascii_case(name));
        spellings.split('|').find_map(find)
    }
}

/// By lower-case name.
pub fn read(connection: &Connection) -> rusqlite::Result<BTreeMap<String, Table>> {
    let mut tables = BTreeMap::new();
    let mut listing = connection.prepare(
        "SELECT lower(name), rootpage, sql LIKE '%WITHOUT%ROWID%' FROM sqlite_master WHERE type = 'table'",
    )?;
    let mut describing = connection.prepare(
        "SELECT lower(name), upper(type), pk > 0, hidden OR dflt_value NOT NULL FROM pragma_table_xinfo(?1)",
    )?;
    for table in listing.query_map([], |row| <(String, Option<u32>, bool)>::try_from(row))? {
        let (name, root, is_keyed) = table?;
        let described = describing.query_map([&name], |row| row.try_into())?;
        let described: Vec<(String, String, bool, bool)> = described.collect::<Result<_, _>>()?;
        let keys = described.iter().filter(|column| column.2).count();
        let is_plain = !is_keyed && !described.iter().any(|column| column.3);
        let column = |(name, declared, is_key, _): (String, String, bool, bool)| {
            let says = |words: &[&str]| words.iter().any(|word| declared.contains(word));
            Column {
                name,
                is_row_id: is_key && keys == 1 && declared == "INTEGER",
                is_real: says(&["REAL", "FLOA", "DOUB"])
                    && !says(&["INT", "CHAR", "CLOB", "TEXT", "BLOB"]),
            }
        };
        let columns = described.into_iter().map(column).collect();
        tables.insert(name, Table { columns, root: root.filter(|&root| is_plain && root > 1) });
    }
    Ok(tables)
}
