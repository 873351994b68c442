//! `COMMUNICATION_TASK_INFO`: what each task of a collective did.

use rustc_hash::FxHashMap;

use super::unified::Unified;
use crate::base::time::{Span, Timestamp};
use crate::model::{Collective, Name, PlaneTask};
use crate::read::sqlite::Field;
use crate::read::timeline::{notify_id, plane_role, remote_peer};

/// A plane task without its time, after the position of its collective.
pub type PlaneRow = (Option<usize>, PlaneTask);

#[derive(Default)]
pub struct Planes {
    rows: Vec<PlaneRow>,
    /// Positions by global task id.
    first: FxHashMap<i64, usize>,
    /// A graph's task keeps its id, and has a row for each replay. These are their positions,
    /// each after the start of its collective, in order.
    replayed: FxHashMap<i64, Vec<(Timestamp, usize)>>,
}

impl Planes {
    fn add(&mut self, id: i64, row: PlaneRow, collectives: &[Collective]) {
        let position = self.rows.len();
        self.rows.push(row);
        let first = *self.first.entry(id).or_insert(position);
        if first != position {
            let dated = |position: usize| {
                Some((collectives[self.rows[position].0?].task.span.start, position))
            };
            let runs = self.replayed.entry(id).or_insert_with(|| Vec::from_iter(dated(first)));
            runs.extend(dated(position));
        }
    }

    /// The row of the task that ran with this id at this time.
    pub fn find(&self, id: i64, span: Span) -> Option<PlaneRow> {
        let first = *self.first.get(&id)?;
        let middle = span.start + span.duration().per(2);
        let run = self.replayed.get(&id).and_then(|runs| {
            runs.get(runs.partition_point(|&(start, _)| start <= middle).saturating_sub(1))
        });
        Some(self.rows[run.map_or(first, |&(_, position)| position)])
    }
}

pub fn read(
    source: Unified,
    by_operation: &FxHashMap<i64, usize>,
    collectives: &[Collective],
) -> Planes {
    let mut planes = Planes::default();
    // Old databases have no enumerations, and refer to plain strings.
    let labels = |table: &str| {
        let intern = |(id, text): (i64, String)| (id, source.names.intern_cell(&text));
        let values: FxHashMap<i64, Name> =
            source.enumeration(table).into_iter().map(intern).collect();
        move |field: Field| {
            field
                .integer()
                .and_then(|id| values.get(&id).copied())
                .unwrap_or_else(|| source.name(field))
        }
    };
    let (transport_of, link_of) =
        (labels("ENUM_HCCL_TRANSPORT_TYPE"), labels("ENUM_HCCL_LINK_TYPE"));
    let mut role_of = source.derived(plane_role);
    let columns = [
        "globalTaskId",
        "opId",
        "taskType",
        "planeId",
        "srcRank",
        "dstRank",
        "size",
        "transportType",
        "linkType",
        "notifyId",
    ];
    source.database.for_each_row(
        "COMMUNICATION_TASK_INFO",
        columns,
        |[id, operation, kind, plane, from, to, size, transport, link, notify]| {
            let role = role_of(source.name(kind));
            let task = PlaneTask {
                name: source.name(kind),
                role: role.unwrap_or_default(),
                plane: plane.id().unwrap_or(0),
                position: from.id().and_then(|it| it.try_into().ok()),
                peer: remote_peer(from.id(), to.id()),
                bytes: size.integer().unwrap_or(0).max(0) as u64,
                transport: transport_of(transport),
                link: link_of(link),
                notify: notify.integer().and_then(|id| notify_id(id as u64)),
                ..PlaneTask::default()
            };
            // At level 0 the rows have no type, and so say nothing about their collective.
            let owner = role.and(operation.integer()).and_then(|id| by_operation.get(&id));
            planes.add(id.integer()?, (owner.copied(), task), collectives);
            Some(())
        },
    );
    planes.replayed.values_mut().for_each(|runs| runs.sort_unstable());
    planes
}
