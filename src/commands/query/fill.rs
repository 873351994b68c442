//! Reads the profiles or digests, and fills the tables and columns that a query uses.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use rusqlite::types::ValueRef;
use rusqlite::{Connection, params_from_iter};

use super::listing::Listing;
use super::notes::Note;
use super::origins::shared_origins;
use super::statement::Usage;
use super::tables::{
    self, Fill, Kind, Lack, RankView, ReportView, Rows, Table, lack_of_column, lack_of_table,
};
use super::{Request, scratch_failed};
use crate::base::error::usage_error;
use crate::base::text::{Text, ranges, text};
use crate::base::time::{Span, Timestamp};
use crate::commands::advisor::report::{Report, ReportBuilder};
use crate::commands::clock::extent;
use crate::digest::{Digest, Inputs, analyse};
use crate::model::{Profile, Warning};

/// What a filled database cannot say in its rows.
#[derive(Default)]
pub struct Filled {
    pub notes: Vec<Note>,
    /// By profile.
    pub origins: Vec<Option<Timestamp>>,
}

/// All that is kept of one profile.
#[derive(Default)]
struct RankData {
    rank: Option<u32>,
    extent: Option<Span>,
    rows: Vec<Rows>,
    notes: Vec<Note>,
    digest: Option<Digest>,
}

struct Filler<'a> {
    database: &'a Connection,
    request: &'a Request<'a>,
    usage: &'a Usage,
    /// These two are by profile.
    ranks: Vec<usize>,
    extents: Vec<Option<Span>>,
    notes: Vec<Note>,
    report: ReportBuilder,
    failure: Option<rusqlite::Error>,
}

pub fn fill(database: &Connection, request: &Request, usage: &Usage) -> Result<Filled> {
    let inputs = Inputs::find(request.path)?;
    let (ranks, extents, notes, report, failure) = Default::default();
    let mut filler = Filler { database, request, usage, ranks, extents, notes, report, failure };
    let count = inputs.captures().len();
    database.execute_batch("BEGIN")?;
    let warnings = match inputs.of_ranks(request.ranks)? {
        Inputs::Profiles(found) => {
            let has_samples = usage.reads("counters");
            let needs_listing = has_samples || usage.needs_origin();
            let listed = if needs_listing { found.captures.clone() } else { Vec::new() };
            let reduce = |profile: &Profile| {
                let capture = listed.iter().find(|it| it.info.path == profile.info.path);
                let listing =
                    capture.map(|it| Listing::of(it, request.settings.source, has_samples));
                let is_alone = count == 1 || profile.info.rank.is_none();
                of_profile(profile, &listing.unwrap_or_default(), is_alone, request, usage)
            };
            Inputs::for_each_profile(found, request.settings, reduce, |it| filler.add(it))?
        }
        digests => {
            filler.notes.extend(lacks_of_digests(request.path, usage));
            digests.for_each(request.settings, |digest| filler.add(of_digest(digest)))?
        }
    };
    if filler.ranks.is_empty() {
        let ranks = ranges(&Vec::from_iter(request.ranks.clone()));
        let cause = text!("there is no profile of rank {ranks}", "没有 rank {ranks} 的 profile");
        return Err(usage_error(
            cause,
            text!(
                "leave out --rank; the table `ranks` lists those that there are",
                "请去掉 --rank；现有的 rank 见 `ranks` 表"
            ),
        ));
    }
    filler.finish(warnings).map_err(scratch_failed)
}

fn of_profile(
    profile: &Profile,
    listing: &Listing,
    is_alone: bool,
    request: &Request,
    usage: &Usage,
) -> Result<RankData> {
    let (settings, path) = (request.settings, &profile.info.path);
    let mut data = RankData {
        rank: profile.info.rank,
        extent: extent(profile, listing.first_task(profile)),
        ..RankData::default()
    };
    data.notes.extend(profile.warnings.iter().cloned().map(Note::from));
    if usage.tables().any(Table::is_of_report) {
        data.digest = Some(Digest::of(profile, settings, is_alone)?);
    }
    if usage.tables().all(Table::is_of_report) {
        return Ok(data);
    }
    let analysis = analyse(profile, settings.config, settings.steps, is_alone)?;
    let sampled = listing.samples(profile);
    let view = RankView::new(&analysis, &sampled, settings);
    for table in usage.tables() {
        let Fill::Rank(fill) = table.fill else { continue };
        let mut rows = usage.rows_for(table);
        fill(&view, &mut rows);
        let lack = (rows.count == 0).then(|| lack_of_table(&view, table.name)).flatten();
        data.notes.extend(lack.map(|lack| Note::on_table(path, table.name, lack)));
        for column in rows.empty_columns() {
            let reason = lack_of_column(profile, table.name, column.name);
            data.notes.extend(reason.map(|it| Note::on_column(path, table.name, column.name, it)));
        }
        data.rows.push(rows);
    }
    Ok(data)
}

/// A digest does not say when its capture began, so its first step stands for that.
fn of_digest(digest: Digest) -> RankData {
    let summary = &digest.diagnosis.summary;
    let steps = summary.steps.iter().filter_map(|it| Some(Span::at(it.start?, it.duration)));
    let (rank, extent) = (summary.rank, steps.reduce(Span::hull));
    RankData { rank, extent, digest: Some(digest), ..RankData::default() }
}

fn lacks_of_digests(path: &Path, usage: &Usage) -> impl Iterator<Item = Note> {
    let reason = || {
        Text::new(
            "digests do not list this: pass the profiles",
            "摘要中没有此数据：请指定原始 profile",
        )
    };
    let tables = usage.tables().filter(|it| !it.is_of_report());
    tables.map(move |it| Note::on_table(path, it.name, Lack { reason: reason(), is_unknown: true }))
}

impl Filler<'_> {
    fn add(&mut self, data: RankData) {
        let (profile, wanted) = (self.ranks.len(), self.request.ranks);
        let rank = data.rank.map_or(profile, |rank| rank as usize);
        // Some captures reveal their rank only once they are read.
        if self.failure.is_some() || !wanted.is_empty() && !wanted.contains(&(rank as u32)) {
            return;
        }
        let start = data.extent.unwrap_or_default().start;
        let insert = |rows| insert(self.database, rows, &[profile, rank], start);
        self.failure = data.rows.iter().try_for_each(insert).err();
        self.ranks.push(rank);
        self.extents.push(data.extent);
        self.notes.extend(data.notes);
        data.digest.into_iter().for_each(|digest| self.report.add(digest));
    }

    fn finish(mut self, mut warnings: Vec<Warning>) -> rusqlite::Result<Filled> {
        self.failure.take().map_or(Ok(()), Err)?;
        let (request, origins) = (self.request, shared_origins(&self.extents));
        self.move_to(&origins)?;
        if self.usage.tables().any(Table::is_of_report) {
            let report = self.report.finish(warnings, request.settings.config, |_| true);
            let view =
                ReportView { report: &report, origins: &origins, language: request.language };
            for table in self.usage.tables() {
                let Fill::Report(fill) = table.fill else { continue };
                let mut rows = self.usage.rows_for(table);
                fill(&view, &mut rows);
                insert(self.database, &rows, &[], Timestamp::default())?;
            }
            self.notes.extend(lacks_of_report(request.path, &report));
            warnings = report.warnings;
        }
        self.notes.extend(warnings.into_iter().map(Note::from));
        if BTreeSet::from_iter(&self.ranks).len() < self.ranks.len() {
            let message = Text::new(
                "several profiles have the same rank; the column `profile` tells them apart",
                "多份 profile 的 rank 相同；可用 `profile` 列区分",
            );
            self.notes.push(Warning::note(request.path, message).into());
        }
        self.database.execute_batch("COMMIT")?;
        Ok(Filled { notes: self.notes, origins })
    }

    /// Each profile's rows were stored with times since its own start, as the others were not read yet.
    fn move_to(&self, origins: &[Option<Timestamp>]) -> rusqlite::Result<()> {
        let shift = |(own, origin): (&Option<Span>, &Option<Timestamp>)| {
            own.zip(*origin).map_or(0.0, |(own, origin)| (own.start - origin).micros())
        };
        let shifts = Vec::from_iter(self.extents.iter().zip(origins).map(shift));
        if shifts.iter().all(|&shift| shift == 0.0) {
            return Ok(());
        }
        self.database.execute_batch("CREATE TEMP TABLE shifts (id INTEGER PRIMARY KEY, shift)")?;
        for entry in (0_i64..).zip(shifts) {
            self.database.execute("INSERT INTO shifts VALUES (?, ?)", entry)?;
        }
        for table in tables::ALL.iter().filter(|it| !it.is_of_report()) {
            let moments = table.columns().filter(|it| it.kind == Kind::Moment);
            for column in moments.filter(|it| self.usage.has(table, it)).map(|it| it.name) {
                let moved = format!(
                    "round({column} + (SELECT shift FROM shifts WHERE shifts.id = profile), 3)"
                );
                self.database
                    .execute_batch(&format!("UPDATE {} SET {column} = {moved}", table.name))?;
            }
        }
        self.database.execute_batch("DROP TABLE shifts")
    }
}

/// `owner` has the values of the columns that a rank's table starts with.
fn insert(
    database: &Connection,
    rows: &Rows,
    owner: &[usize],
    origin: Timestamp,
) -> rusqlite::Result<()> {
    let columns = tables::OWNER.iter().take(owner.len()).chain(rows.columns());
    let names = Vec::from_iter(columns.map(|it| it.name));
    let (table, slots) = (rows.table.name, vec!["?"; names.len()].join(", "));
    let mut statement = database.prepare(&match names.is_empty() {
        true => format!("INSERT INTO {table} DEFAULT VALUES"),
        false => format!("INSERT INTO {table} ({}) VALUES ({slots})", names.join(", ")),
    })?;
    for row in rows.iter(origin) {
        let owner = owner.iter().map(|&it| ValueRef::Integer(it as i64));
        statement.execute(params_from_iter(owner.chain(row)))?;
    }
    Ok(())
}

fn lacks_of_report(path: &Path, report: &Report) -> Vec<Note> {
    let mut notes = Vec::new();
    for profile in &report.profiles {
        let (path, no_steps) = (Path::new(&profile.path), profile.steps.is_empty());
        let reason = match no_steps {
            true => profile.verdict.summary.clone(),
            false => Text::new(
                "no step was replayed: no step counts, or the digest is of version 1",
                "没有可重放的 step：没有计入统计的 step，或摘要为版本 1",
            ),
        };
        let no_path = report.critical_path.is_empty() && profile.critical_path.is_empty();
        let empty = [("steps", no_steps), ("ledger", no_steps), ("critical_path", no_path)];
        for (table, _) in empty.into_iter().filter(|it| it.1) {
            notes.push(Note::on_table(
                path,
                table,
                Lack { reason: reason.clone(), is_unknown: true },
            ));
        }
    }
    let omitted: usize = report.findings.iter().map(|it| it.evidence_omitted).sum();
    if omitted > 0 {
        let reason = text!(
            "the digests leave out {omitted} rows: pass the profiles",
            "摘要省略了 {omitted} 行：请指定原始 profile"
        );
        notes.push(Note::on_table(path, "evidence", Lack { reason, is_unknown: true }));
    }
    notes
}
