//! Who belongs to which communication group and pipeline stage.

use std::collections::{BTreeMap, BTreeSet};

use crate::job::summary::{FUSED_GROUP, Identity};
use crate::model::Group;

/// More ranks than any job has; a larger figure in a capture is damage.
const MAX_RANKS: u32 = 1 << 20;

#[derive(Default)]
pub struct Topology {
    /// By hash.
    pub groups: BTreeMap<u64, GroupView>,
    pub captured: BTreeSet<u32>,
    world_size: Option<u32>,
    pipeline_size: Option<u32>,
    /// The highest position in any group.
    widest: Option<u32>,
    stage_by_rank: BTreeMap<u32, usize>,
}

/// A group, as far as the captured ranks reveal it.
#[derive(Default)]
pub struct GroupView {
    pub recorded: Option<Group>,
    /// The captured ranks that used it.
    pub users: BTreeSet<u32>,
    pub last_position: Option<u32>,
    /// Ranks by position, where a rank's own matrix shows its position.
    pub positions: BTreeMap<u32, u32>,
}

impl Topology {
    pub fn enrol(&mut self, rank: u32, identity: &Identity) {
        self.captured.insert(rank);
        self.world_size = self.world_size.or(identity.size("world_size"));
        self.pipeline_size = self.pipeline_size.or(identity.size("pipeline_model_parallel_size"));
        for group in identity.groups.iter().filter(|group| !group.ranks.is_empty()) {
            self.group(group.hash).recorded.get_or_insert_with(|| group.clone());
        }
    }

    pub fn group(&mut self, hash: u64) -> &mut GroupView {
        self.groups.entry(hash).or_default()
    }

    /// Call once, after the last rank. A rank's stage is its place in its pipeline.
    pub fn settle(&mut self) {
        self.widest = self.groups.values().filter_map(|view| view.last_position).max();
        let mut pipelines: Vec<BTreeSet<u32>> = Vec::new();
        let between_stages = self.groups.values().filter(|view| view.is_pipeline());
        for group in between_stages.filter_map(|view| view.recorded.as_ref()) {
            let mut joined: BTreeSet<u32> = group.ranks.iter().copied().collect();
            let touches = |other: &mut BTreeSet<u32>| group.ranks.iter().any(|r| other.contains(r));
            joined.extend(pipelines.extract_if(.., touches).flatten());
            pipelines.push(joined);
        }
        let pipelines = pipelines.into_iter().filter(|pipeline| pipeline.len() > 1);
        self.stage_by_rank = pipelines.flat_map(|ranks| ranks.into_iter().zip(0..)).collect();
    }

    pub fn stage_of(&self, rank: u32) -> Option<usize> {
        // Megatron numbers the ranks stage by stage.
        let by_size = || {
            let stages = self.pipeline_size.filter(|&stages| stages > 1)?;
            let width = self.world_size.filter(|world| world % stages == 0)? / stages;
            Some((rank / width) as usize)
        };
        self.stage_by_rank.get(&rank).copied().or_else(by_size)
    }

    /// The captured ranks of each stage. Empty without a pipeline.
    pub fn stages(&self) -> BTreeMap<usize, Vec<u32>> {
        let mut stages: BTreeMap<usize, Vec<u32>> = BTreeMap::new();
        for &rank in &self.captured {
            self.stage_of(rank).inspect(|&stage| stages.entry(stage).or_default().push(rank));
        }
        stages
    }

    /// Those that were not captured count too.
    pub fn stage_count(&self) -> usize {
        let known = self.stage_by_rank.values().copied().chain(self.stages().into_keys());
        known.max().map_or(1, |last| last + 1).max(self.pipeline_size.unwrap_or(1) as usize)
    }

    pub fn is_known_to_have_one_stage(&self) -> bool {
        let has_metadata = self.groups.values().any(|view| view.recorded.is_some());
        self.stages().is_empty() && self.pipeline_size.map_or(has_metadata, |stages| stages == 1)
    }

    /// Whether `present` ranks are all that the group has.
    pub fn is_whole(&self, group: u64, present: usize) -> bool {
        let Some(view) = self.groups.get(&group) else { return false };
        let has_world = self.world_size.is_some_and(|size| size as usize == self.captured.len());
        let size = view.size().or(has_world.then_some(view.users.len()));
        size.is_some_and(|size| present >= size)
    }

    /// The rank at a position of a group, if that can be told.
    pub fn rank_at(&self, group: u64, position: u32) -> Option<u32> {
        let view = self.groups.get(&group)?;
        if let Some(recorded) = &view.recorded {
            return recorded.ranks.get(position as usize).copied();
        }
        let counted = || match view.size() == Some(view.users.len()) {
            true => view.users.iter().nth(position as usize).copied(),
            false => self.spans_the_job(view).then_some(position),
        };
        view.positions.get(&position).copied().or_else(counted)
    }

    /// In the group of all ranks, positions are ranks.
    fn spans_the_job(&self, view: &GroupView) -> bool {
        let placed =
            |end: Option<(&u32, &u32)>| end.is_none_or(|(position, rank)| position == rank);
        view.users.len() == self.captured.len()
            && view.last_position == self.widest
            && view.last_position >= view.users.last().copied()
            && placed(view.positions.last_key_value())
    }

    /// Ranks that the job is known to have, and that were not captured.
    pub fn missing(&self) -> Vec<u32> {
        let last_of = |view: &GroupView| match &view.recorded {
            Some(group) => group.ranks.last().copied(),
            None => view.last_position,
        };
        let named = self.groups.values().filter_map(last_of).chain(self.captured.last().copied());
        let last =
            named.chain(self.world_size.map(|size| size - 1)).filter(|&r| r < MAX_RANKS).max();
        let all = last.into_iter().flat_map(|last| 0..=last);
        all.filter(|rank| !self.captured.contains(rank)).collect()
    }

    /// The group's part in the parallel plan, or else the digits that its collectives' names carry.
    pub fn label(&self, group: u64) -> String {
        let recorded = self.groups.get(&group).and_then(|view| view.recorded.as_ref());
        let name = recorded.map(|group| group.name.clone()).filter(|name| !name.is_empty());
        name.unwrap_or_else(|| match group {
            FUSED_GROUP => String::new(),
            _ => format!("{:03}", group % 1000),
        })
    }
}

impl GroupView {
    pub fn is_pipeline(&self) -> bool {
        let starts_with_pp =
            |name: &str| name.get(..2).is_some_and(|s| s.eq_ignore_ascii_case("pp"));
        self.recorded.as_ref().is_some_and(|group| starts_with_pp(&group.name))
    }

    fn size(&self) -> Option<usize> {
        let revealed = self.last_position.map(|last| self.users.len().max(last as usize + 1));
        self.recorded.as_ref().map(|group| group.ranks.len()).or(revealed)
    }
}
