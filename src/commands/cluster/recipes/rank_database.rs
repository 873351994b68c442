//! A copy of each rank's database, with what MindStudio Insight needs to draw a pipeline.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::marked_collectives::MarkedCollective;
use super::pipeline::Pass;
use super::profiles::Profiles;
use super::transfers::Transfer;
use crate::base::table::{Cell, row};
use crate::commands::cluster::Export;
use crate::output::database::Database;
use crate::output::file::{Staged, ensure_apart};
use crate::read::input::plain_name;
use crate::read::{InputFile, sqlite};

const COLLECTIVES: &str = "COMMUNICATION_OP";

#[derive(Default)]
pub struct Additions<'a> {
    pub collectives: &'a [MarkedCollective],
    pub transfers: &'a [Transfer],
    pub passes: &'a [Pass],
}

/// For `--export_type db`, and for the ranks that have something to add.
pub fn write_all<'a>(
    profiles: &Profiles,
    databases: &BTreeMap<u32, InputFile>,
    additions: impl Fn(u32) -> Additions<'a>,
) -> Result<Vec<Staged>> {
    let mut files = Vec::new();
    for (&rank, input) in databases.iter().filter(|_| profiles.export == Export::Db) {
        let added @ Additions { collectives, transfers, passes } = &additions(rank);
        if collectives.len() + transfers.len() + passes.len() > 0 {
            // The copy of a packed database is not packed.
            let path = profiles.mirror(&input.path);
            let is_plain = input.path.extension().is_some_and(|end| end == "db");
            let path = if is_plain { path } else { path.with_file_name(plain_name(&input.path)) };
            ensure_apart(&[&path], &[&input.path], "-o")?;
            files.push(write(input, &path, added)?);
        }
    }
    Ok(files)
}

fn write(input: &InputFile, path: &Path, additions: &Additions) -> Result<Staged> {
    let original = sqlite::Database::open(input)?;
    let copy = Database::filled(path, |empty| original.copy_into(empty))?;
    if !additions.collectives.is_empty() {
        add_collectives(&original, &copy, additions.collectives)?;
    }
    // Transfers may be known from `analysis.db` alone.
    let has_collectives = original.has(COLLECTIVES) || !additions.collectives.is_empty();
    if has_collectives && !additions.transfers.is_empty() {
        let has_column = additions.collectives.is_empty()
            && original.columns(COLLECTIVES).any(|column| column == "opconnectionid");
        copy.execute(match has_column {
            true => "UPDATE COMMUNICATION_OP SET opConnectionId = NULL",
            false => "ALTER TABLE COMMUNICATION_OP ADD COLUMN opConnectionId TEXT",
        })?;
        // A batch with several partners keeps the first, which is written last.
        let ids = additions.transfers.iter().rev();
        copy.execute("CREATE INDEX by_start ON COMMUNICATION_OP (startNs)")?;
        copy.execute_each(
            "UPDATE COMMUNICATION_OP SET opConnectionId = ?1
             WHERE startNs = ?2 AND (SELECT value FROM STRING_IDS WHERE id = opName) = ?3",
            ids.map(|it| row![it.id.as_deref(), it.span.start.0, &*it.name]),
        )?;
        copy.execute("DROP INDEX by_start")?;
    }
    if !additions.passes.is_empty() {
        let columns =
            [("name", "TEXT"), ("startNs", "INTEGER"), ("endNs", "INTEGER"), ("type", "INTEGER")];
        let rows = additions
            .passes
            .iter()
            .map(|it| Ok(row![&*it.name, it.span.start.0, it.span.end.0, it.kind]));
        copy.replace("StepTaskInfo", &columns, rows)?;
    }
    copy.finish()
}

fn add_collectives(
    original: &sqlite::Database,
    copy: &Database,
    collectives: &[MarkedCollective],
) -> Result<()> {
    let texts = collectives.iter().flat_map(|it| [&it.name, &it.op_type, &it.group]);
    let mut ids: BTreeMap<&str, Option<i64>> = texts.map(|text| (text.as_str(), None)).collect();
    let (mut last, mut data_types) = (0, BTreeMap::new());
    original.for_each_row("STRING_IDS", ["id", "value"], |[id, value]| {
        last = last.max(id.integer()?);
        if let Some(known) = ids.get_mut(&*value.text()) {
            *known = id.integer();
        }
        Some(())
    });
    original.for_each_row("ENUM_HCCL_DATA_TYPE", ["id", "name"], |[id, name]| {
        data_types.insert(name.text().to_lowercase(), id.integer()?);
        Some(())
    });
    let new = ids.iter_mut().filter(|(_, id)| id.is_none()).zip(1..);
    let new = new.map(|((&text, id), offset)| {
        row![*id.insert(last.saturating_add(offset)), Cell::Text(text.into())]
    });
    copy.execute_each("INSERT INTO STRING_IDS (id, value) VALUES (?1, ?2)", new)?;

    let columns = "opId opName startNs endNs connectionId groupName relay retry dataType algType count opType";
    let columns = Vec::from_iter(columns.split(' ').map(|name| (name, "INTEGER")));
    let rows = collectives.iter().enumerate().map(|(number, it)| {
        let [name, group, op_type] = [&it.name, &it.group, &it.op_type].map(|text| ids[&**text]);
        let data_type = data_types.get(&it.data_type.to_lowercase()).copied();
        let (start, end, none) = (it.span.start.0, it.span.end.0, None::<i64>);
        Ok(row![
            number,
            name,
            start,
            end,
            it.connection,
            group,
            none,
            none,
            data_type,
            none,
            it.count,
            op_type
        ])
    });
    copy.replace(COLLECTIVES, &columns, rows)
}
