//! `mstx2commop`: collectives from the ranges that torch_npu marks around them. A capture made at
//! `Level_none` has no other record of them.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::Value;

use super::marks::marks;
use super::profiles::{Profiles, Rank};
use super::rank_database::{self, Additions};
use super::{Need, RecipeOutput};
use crate::base::table::{Table, row};
use crate::base::text::{Phrase, Text, counted, text};
use crate::base::time::Span;
use crate::commands::cluster::preview::{Column, DURATION, NAME, Preview, RANK, Unit};
use crate::model::group_hash;
use crate::read::side_files::unsigned;

const NEED: Need = Need(
    Phrase("collectives, or mstx ranges around them", "通信算子或其 mstx range"),
    Phrase(
        "profile with mstx=True, and leave the domain `communication` on",
        "请在采集时设置 mstx=True，且不要关闭 `communication` 域",
    ),
);
const SHOWN: [Column; 5] = [
    Column("opName", Unit::Plain, NAME),
    Column("rankId", Unit::Plain, RANK),
    Column("durationNs", Unit::Ns, DURATION),
    Column("count", Unit::Plain, Phrase("elements", "元素数")),
    Column("dataType", Unit::Plain, Phrase("type", "类型")),
];

pub struct MarkedCollective {
    /// Numbered as HCCL would, so that it is the same on all ranks of its group.
    pub name: String,
    pub op_type: String,
    pub group: String,
    pub data_type: String,
    pub count: Option<i64>,
    /// The other rank's position in the group, for a send or a receive.
    pub peer: Option<u32>,
    /// On the device.
    pub span: Span,
    pub connection: Option<u32>,
}

pub fn run(profiles: &mut Profiles) -> Result<RecipeOutput> {
    let ranks =
        profiles.read(|rank| (of_rank(rank), !rank.profile.device.collectives.is_empty()))?;
    profiles.require(&ranks.parts, |(marked, has_own)| *has_own || !marked.is_empty(), &NEED)?;
    let mut table = Table::new(
        "rankId opName opType groupName dataType count startNs endNs durationNs connectionId"
            .split(' '),
    );
    for (&rank, (marked, _)) in &ranks.parts {
        for it in marked {
            let names = row![rank, &*it.name, &*it.op_type, &*it.group, &*it.data_type, it.count];
            let times = row![it.span.start.0, it.span.end.0, it.span.duration().0, it.connection];
            table.push([names, times].concat());
        }
    }
    let count = table.rows.len();
    let collectives = counted(count, "collective");
    let summary = match count {
        0 => Text::new(
            "The ranks record their collectives already, so there is nothing to rebuild.",
            "各 rank 已记录通信算子，无需重建。",
        ),
        _ => text!("The marks describe {collectives}.", "打点中共有 {count} 个通信算子。"),
    };
    let files = rank_database::write_all(profiles, &ranks.databases, |rank| Additions {
        collectives: &ranks.parts[&rank].0,
        ..Additions::default()
    })?;
    let output = RecipeOutput::new(summary, Preview::largest_rows(&table, "durationNs", &SHOWN));
    Ok(RecipeOutput { files, ..output.table("MstxCommunicationOp", "communication_op.csv", table) })
}

/// In start order. None for a rank that records its collectives itself.
pub fn of_rank(rank: &Rank) -> Vec<MarkedCollective> {
    let (mut found, mut counts) = (Vec::new(), FxHashMap::<_, u32>::default());
    if !rank.profile.device.collectives.is_empty() {
        return found;
    }
    for mark in marks(rank.profile).into_iter().filter(|it| it.name.starts_with('{')) {
        // Some releases escape the quotes of the message.
        let message: Value =
            serde_json::from_str(&mark.name.replace("\\\"", "\"")).unwrap_or_default();
        let [kind, group, data_type] =
            ["opName", "groupName", "dataType"].map(|key| message[key].as_str());
        let (Some(kind), Some(group), Some(data_type), Some(on_device)) =
            (kind, group, data_type, mark.device)
        else {
            continue;
        };
        if !rank.keeps(rank.step_at(mark.in_program(rank.profile).start)) {
            continue;
        }
        let serial = counts.entry((kind.to_owned(), group.to_owned())).or_default();
        let count = &message["count"];
        found.push(MarkedCollective {
            name: format!("{kind}__{:03}_{serial}_1", group_hash(group) % 1000),
            op_type: format!("{kind}_"),
            group: group.to_owned(),
            data_type: data_type.to_owned(),
            count: count.as_i64().or_else(|| count.as_str()?.parse().ok()),
            peer: unsigned(&message["destRank"]).or(unsigned(&message["srcRank"])),
            span: on_device.span,
            connection: on_device.correlation,
        });
        *serial += 1;
    }
    found.sort_by_key(|it| it.span.start);
    found
}
