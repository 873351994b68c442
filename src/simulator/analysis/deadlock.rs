//! Flags that lack their other half.

use std::collections::{BTreeMap, VecDeque};

use serde::Serialize;

use super::Place;
use super::stalls::{OTHER_CORE, pipe_name};
use crate::simulator::model::{Channel, Core, CoreName, Instruction, Role, Ticks};
use crate::simulator::pipe::Pipe;
use crate::simulator::source::SourceMap;
use crate::simulator::{detail, flags};

#[derive(Clone, Serialize)]
pub struct Unmatched {
    pub core: CoreName,
    pub state: State,
    pub producer: String,
    pub slot: Option<u64>,
    pub count: usize,
    /// When the first of them was issued.
    pub tick: Ticks,
    #[serde(flatten)]
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// A wait that never completed, and that no issued set can release.
    Blocked,
    /// A wait that completed although the log holds no set for it.
    WaitWithoutSet,
    SetWithoutWait,
}

pub fn unmatched(core: &Core, source: &SourceMap) -> Vec<Unmatched> {
    let describe = |state, first: &Instruction, count| {
        let detail = core.detail(first);
        let producer = match core.site(first).role {
            Role::Set(Channel::Local) | Role::Wait(Channel::Local) => {
                pipe_name(detail::producer(detail))
            }
            _ => OTHER_CORE.to_owned(),
        };
        let (slot, place) = (detail::slot(detail), Place::of(core, first.site, source));
        Unmatched { core: core.name, state, producer, slot, count, tick: first.start, place }
    };
    let flags = flags::local(core);
    let mut raised = flags.iter().map(|(&key, flag)| (key, flag.spare_sets().len())).collect();
    let blocked = blocked_waits(core, &mut raised);
    let mut found =
        Vec::from_iter(blocked.into_iter().map(|wait| describe(State::Blocked, wait, 1)));
    for (key, flag) in &flags {
        let spare = &flag.spare_sets()[flag.spare_sets().len().saturating_sub(raised[key])..];
        for (state, rest) in
            [(State::WaitWithoutSet, flag.unanswered_waits()), (State::SetWithoutWait, spare)]
        {
            found.extend(
                rest.first().map(|&first| describe(state, &core.instructions[first], rest.len())),
            );
        }
    }
    found
}

/// Lets the instructions in flight run on, pipe by pipe, and returns the waits that remain at the
/// heads of their pipes. A run that was merely stopped leaves none: its sets were on their way.
/// `raised` counts the sets of each flag that no wait has taken.
fn blocked_waits<'a>(
    core: &'a Core,
    raised: &mut BTreeMap<&'a str, usize>,
) -> Vec<&'a Instruction> {
    let mut queues: BTreeMap<Pipe, VecDeque<&Instruction>> = BTreeMap::new();
    for instruction in &core.in_flight {
        queues.entry(core.site(instruction).pipe).or_default().push_back(instruction);
    }
    let mut can_complete = |instruction: &'a Instruction| {
        let count = raised.entry(core.detail(instruction)).or_default();
        match core.site(instruction).role {
            Role::Set(Channel::Local) => *count += 1,
            Role::Wait(Channel::Local) if *count > 0 => *count -= 1,
            Role::Wait(_) => return false,
            _ => {}
        }
        true
    };
    let mut advance =
        |queue: &mut VecDeque<&'a Instruction>| queue.pop_front_if(|head| can_complete(head));
    while queues.values_mut().filter_map(&mut advance).count() > 0 {}
    let mut blocked = Vec::from_iter(queues.values().filter_map(|queue| queue.front().copied()));
    blocked.sort_by_key(|wait| wait.start);
    blocked
}
