//! What a fix can shorten, in the profile's own terms, and the nodes that this comes to.

use std::ops::Range;

use rayon::prelude::*;

use super::fixes::{Cut, Fixes};
use super::graph::{FOREVER, NodeId};
use super::rank::{Node, RankGraph, TaskNodes, Work};
use crate::analysis::Cause;
use crate::base::time::{Nanos, Span};
use crate::model::ThreadId;

/// Tasks go by their positions in the profile.
#[derive(Clone, Copy)]
pub enum Part {
    Kernel(usize),
    /// The ordinary host work since the launch before a kernel's, and the device's pause before it.
    Launch(usize),
    /// The task queue's work on a kernel.
    Handover(usize),
    Copy(usize),
    /// A collective's own work, and its wait for other ranks.
    Transfer(usize),
    Wait(usize),
    /// A step's communication, in a capture that lists no collectives.
    Communication(usize),
    /// What a thread does during a span. Removing a synchronisation removes its dependency too.
    Host(ThreadId, Span, HostTime),
    /// The waits for the device that begin in a span end this much sooner, as if for earlier work.
    RunAhead(Span, Nanos),
    /// All ordinary work of the host: launching, and the code between.
    Overhead,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HostTime {
    All,
    Overhead,
    Of(Cause),
}

impl HostTime {
    fn includes(self, cause: Cause) -> bool {
        match self {
            Self::All => true,
            Self::Overhead => cause.is_overhead(),
            Self::Of(wanted) => cause == wanted,
        }
    }
}

impl RankGraph<'_> {
    /// Adds the cuts that take away `fraction` of a part.
    pub fn cut(&self, part: Part, fraction: f64, cuts: &mut Vec<Cut>) {
        let mut cut =
            |node: NodeId, time: Nanos| cuts.push(Cut { node, time: time.scaled(fraction) });
        let mut whole = |node: NodeId| cut(node, self.node(node).length());
        let index = &self.index;
        let nth = |task: Option<TaskNodes>, nth: u32| task.map(|it| it.first + nth).into_iter();
        match part {
            Part::Kernel(at) => nth(index.kernels[at], 0).for_each(whole),
            Part::Copy(at) => nth(index.copies[at], 0).for_each(whole),
            Part::Wait(at) => nth(index.collectives[at], 1).for_each(whole),
            Part::Transfer(at) => nth(index.collectives[at], 2).for_each(whole),
            Part::Communication(step) => index.communication[step].into_iter().for_each(whole),
            Part::Overhead => {
                let queues = index.queues.iter().flat_map(|(_, nodes)| nodes.clone());
                let nodes = index.program.clone().chain(queues);
                nodes.filter(|&node| self.node(node).cause.is_overhead()).for_each(whole);
            }
            Part::Launch(at) => {
                let Some(task) = index.kernels[at] else { return };
                let nodes = task.launch.into_iter().chain(task.handover);
                nodes.filter(|&node| self.node(node).cause.is_overhead()).for_each(&mut whole);
                if task.is_queued {
                    cut(task.first, self.node(task.first).delay.max(Nanos::ZERO));
                }
            }
            Part::Handover(at) => {
                let node = index.kernels[at].and_then(|task| task.handover);
                node.filter(|&it| self.node(it).cause.is_overhead()).into_iter().for_each(whole);
            }
            Part::RunAhead(span, time) => {
                let nodes = self.nodes_during(&index.program, span);
                let is_call = |&node: &NodeId| {
                    self.node(node).work == Work::Signal
                        && self.node(node + 1).cause == Cause::IdleSync
                };
                nodes.filter(is_call).for_each(|node| cut(node, time));
            }
            Part::Host(thread, span, time) => self.cut_host(thread, span, time, fraction, cuts),
        }
    }

    /// Whether the device's work depends on a thread.
    pub fn follows(&self, thread: ThreadId) -> bool {
        self.index.program_threads.contains(&thread)
            || self.index.queues.iter().any(|(own, _)| *own == thread)
    }

    fn cut_host(
        &self,
        thread: ThreadId,
        span: Span,
        time: HostTime,
        fraction: f64,
        cuts: &mut Vec<Cut>,
    ) {
        let queue = self.index.queues.iter().find(|(own, _)| *own == thread);
        let lane = queue.map_or(&self.index.program, |(_, nodes)| nodes);
        for node in self.nodes_during(lane, span) {
            let it = self.node(node);
            if it.work == Work::Signal {
                let waiter = self.node(node + 1);
                // The call began where the node before the signal ended.
                let call = Span::new(self.node(node - 1).span.end, waiter.span.end);
                let is_inside = span.contains(call.start + call.duration().per(2));
                if is_inside && fraction >= 1.0 && time.includes(waiter.cause) {
                    cuts.push(Cut { node, time: FOREVER });
                }
            } else if time.includes(it.cause) || queue.is_some() && time != HostTime::Overhead {
                cuts.push(Cut { node, time: it.span.clip(span).duration().scaled(fraction) });
            }
        }
    }

    fn nodes_during(&self, lane: &Range<NodeId>, span: Span) -> Range<NodeId> {
        let nodes = &self.nodes[lane.start as usize..lane.end as usize];
        let first = nodes.partition_point(|node| node.span.end < span.start);
        let end = first + nodes[first..].iter().take_while(|it| it.span.start <= span.end).count();
        lane.start + first as NodeId..lane.start + end as NodeId
    }

    /// Leaves one cut for each node, of no more than the node has.
    pub fn settle(&self, cuts: &mut Vec<Cut>) {
        cuts.par_sort_by_key(|cut| cut.node);
        cuts.dedup_by(|more, cut| {
            let is_same = more.node == cut.node;
            cut.time += if is_same { more.time } else { Nanos::ZERO };
            is_same
        });
        for cut in cuts.iter_mut() {
            let node = self.node(cut.node);
            let most = match node.work {
                Work::Signal => FOREVER,
                Work::Task(_) => node.length() + node.delay.max(Nanos::ZERO),
                _ => node.length(),
            };
            cut.time = cut.time.min(most);
        }
        cuts.retain(|cut| cut.time != Nanos::ZERO);
        cuts.shrink_to_fit();
    }

    pub fn fixes(&self, fixes: Vec<Vec<Cut>>) -> Fixes {
        Fixes::new(fixes, |node| (self.node(node).cause.bound(), self.node(node).length()))
    }

    /// The part of a cut that shows in the ledger.
    pub fn exposed(&self, cut: Cut) -> Nanos {
        let node = self.node(cut.node);
        match node.work {
            Work::Host(_) | Work::Signal => cut.time.min(node.exposed),
            _ if cut.time > node.length() => node.exposed + cut.time - node.length(),
            _ => cut.time.scaled(node.exposed.share_of(node.length())),
        }
    }

    /// Whether most of what is cut is time in collectives that may be moving data or waiting.
    pub fn may_be_waiting(&self, cuts: &[Cut]) -> bool {
        let time = |is_unsplit: bool| -> i64 {
            let chosen = cuts
                .iter()
                .filter(|cut| (self.node(cut.node).cause == Cause::CommUnsplit) == is_unsplit);
            chosen.filter(|cut| !cut.is_removal()).map(|cut| cut.time.0.saturating_abs()).sum()
        };
        time(true) > time(false)
    }

    pub fn is_on_device(&self, cut: Cut) -> bool {
        !matches!(self.node(cut.node).work, Work::Host(_) | Work::Signal)
    }

    /// By node.
    pub fn spread(&self, cuts: &[Cut]) -> Vec<Nanos> {
        let mut by_node = vec![Nanos::ZERO; self.graph.len()];
        cuts.iter().for_each(|cut| by_node[cut.node as usize] = cut.time);
        by_node
    }

    /// The cuts that take away every wait for another rank.
    pub fn waits(&self) -> Vec<Cut> {
        let waits = self.index.collectives.iter().flatten().map(|it| it.first + 1);
        let mut cuts =
            Vec::from_iter(waits.map(|node| Cut { node, time: self.node(node).length() }));
        self.settle(&mut cuts);
        cuts
    }

    /// Whether it lies in a step that counts.
    pub fn is_counted(&self, cut: Cut) -> bool {
        self.analysis.steps.counted == self.run().steps.len()
            || self.analysis.steps.cover(self.node(cut.node).span)
    }

    pub(super) fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }
}
