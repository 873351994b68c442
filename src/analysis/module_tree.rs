//! A rank's `nn.Module` calls as a tree, with the optimizer and the backward pass among them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::call_tree::{Call, Calls, duration};
use super::scope::Scope;
use crate::base::time::{Nanos, Timestamp};
use crate::model::{EventId, Kernel, Layer, Profile, Task, ThreadId};

const PREFIX: &str = "nn.Module:";
const BACKWARD: &str = "/[ BACKWARD ]";

/// One call of a module, or one backward operator of it.
pub struct Module {
    pub event: EventId,
    /// `nn.Module: Conv2d`.
    pub class: String,
    /// `/ Net_0/ Conv2d_1`, after renaming.
    pub path: String,
    /// 1 for an outermost module.
    pub depth: usize,
    /// `None` outside the steps that count.
    pub step: Option<usize>,
    pub children: Vec<usize>,
    /// The outermost operators that run directly in it.
    pub operators: Vec<Call>,
    /// Kernel time without, and with, the modules inside it.
    pub own: Nanos,
    pub total: Nanos,
    /// These two include the modules inside it.
    pub collectives: Nanos,
    pub copies: Nanos,
    parent: Option<usize>,
    end: Timestamp,
}

pub struct ModuleTree<'a> {
    calls: &'a Calls<'a>,
    /// In start order.
    pub modules: Vec<Module>,
    /// By step: the outermost modules.
    pub top: Vec<Vec<usize>>,
    /// By call: the innermost module around it.
    module_of: Vec<Option<u32>>,
}

pub fn has_modules(profile: &Profile) -> bool {
    module_events(profile).next().is_some()
}

pub fn module_events(profile: &Profile) -> impl Iterator<Item = EventId> {
    let is_module = profile.names.tabulate(|name| name.starts_with(PREFIX));
    let events = profile.host.events(Layer::Python);
    events.filter(move |(_, event)| is_module[event.name.index()]).map(|(id, _)| id)
}

impl<'a> ModuleTree<'a> {
    /// `renames` replaces the names of classes and operators.
    pub fn new(calls: &'a Calls<'a>, scope: &Scope, renames: &BTreeMap<String, String>) -> Self {
        let profile = calls.profile;
        let host = &profile.host;
        // A forward operator starts before its backward one, so one sweep over all threads will do.
        let operators = calls.all().map(|call| (calls.id(call), Some(call)));
        let mut events: Vec<(EventId, Option<Call>)> =
            module_events(profile).map(|id| (id, None)).chain(operators).collect();
        events
            .sort_by_key(|&(id, _)| (host.event(id).span.start, Reverse(host.event(id).span.end)));

        let (top, module_of) = (vec![Vec::new(); scope.count()], vec![None; calls.all().len()]);
        let mut tree = Self { calls, modules: Vec::new(), top, module_of };
        let mut open: FxHashMap<ThreadId, Vec<usize>> = FxHashMap::default();
        // By module: the calls before this one are inside an operator that it has listed.
        let mut listed_until: Vec<Call> = Vec::new();
        for (id, call) in events {
            let (span, open) = (host.event(id).span, open.entry(id.thread).or_default());
            while open.pop_if(|module| tree.modules[*module].end <= span.start).is_some() {}
            let parent = open.last().copied();
            if let Some((class, path)) = tree.identify(id, parent, renames) {
                let (index, step) = (tree.modules.len(), scope.of_host_time(span.start));
                match (parent, step) {
                    (Some(parent), _) => tree.modules[parent].children.push(index),
                    (None, Some(step)) => tree.top[step].push(index),
                    (None, None) => {}
                }
                tree.modules.push(Module {
                    event: id,
                    class,
                    path,
                    depth: open.len() + 1,
                    step,
                    children: Vec::new(),
                    operators: Vec::new(),
                    own: Nanos::ZERO,
                    total: Nanos::ZERO,
                    collectives: Nanos::ZERO,
                    copies: Nanos::ZERO,
                    parent,
                    end: span.end,
                });
                open.push(index);
                listed_until.push(0);
            } else if let Some((module, call)) = parent.zip(call)
                && call >= listed_until[module]
            {
                tree.modules[module].operators.push(call);
                listed_until[module] = calls.subtree(call).end;
            }
            call.inspect(|&call| tree.module_of[call] = open.last().map(|&module| module as u32));
        }
        tree.add_up();
        tree
    }

    /// The class and the path of the module that an event stands for, if any.
    fn identify(
        &self,
        id: EventId,
        parent: Option<usize>,
        renames: &BTreeMap<String, String>,
    ) -> Option<(String, String)> {
        let profile = self.calls.profile;
        let rename = |name| renames.get(name).map_or(name, String::as_str);
        let name = rename(profile.text(profile.host.event(id).name));
        let inside = parent.map_or("", |parent| &self.modules[parent].path);
        if id.layer == Layer::Python {
            let name = name.strip_prefix(PREFIX).unwrap_or(name).trim_start();
            let numbered =
                name.rsplit_once('_').filter(|(_, number)| number.parse::<u64>().is_ok());
            let (class, number) =
                name.split_at(numbered.map_or(name.len(), |(class, _)| class.len()));
            let class = rename(class);
            return Some((format!("{PREFIX} {class}"), format!("{inside}/ {class}{number}")));
        }
        if name.starts_with("Optimizer") {
            return Some((name.into(), format!("{inside}/{name}")));
        }
        let forward = self.calls.find(*profile.host.forward_of.get(&id)?)?;
        let module = &self.modules[self.module_of[forward]? as usize];
        Some((
            module.class.clone(),
            format!("{BACKWARD}{}", module.path.trim_start_matches(BACKWARD)),
        ))
    }

    fn add_up(&mut self) {
        let (calls, all) = (self.calls, self.calls.all());
        let mut add = |call: Call, task: &Task, sum: fn(&mut Module) -> &mut Nanos| {
            if let Some(module) = self.module_of[call] {
                *sum(&mut self.modules[module as usize]) += task.span.duration();
            }
        };
        for &(call, kernel) in calls.kernels.with_owners(all.clone()) {
            add(call, &kernel.task, |module| &mut module.own);
        }
        for &(call, task) in calls.collectives.with_owners(all.clone()) {
            add(call, task, |module| &mut module.collectives);
        }
        for &(call, task) in calls.copies.with_owners(all) {
            add(call, task, |module| &mut module.copies);
        }
        for index in (0..self.modules.len()).rev() {
            let (outer, [module, ..]) = self.modules.split_at_mut(index) else { continue };
            module.total += module.own;
            if let Some(parent) = module.parent.map(|parent| &mut outer[parent]) {
                parent.total += module.total;
                parent.collectives += module.collectives;
                parent.copies += module.copies;
            }
        }
    }

    /// An operator's kernels, less those of the modules that it calls.
    pub fn kernels(&self, operator: Call) -> impl Iterator<Item = &'a Kernel> + '_ {
        let all = self.calls.kernels.with_owners(self.calls.subtree(operator)).iter();
        let own = all.filter(move |&&(call, _)| self.module_of[call] == self.module_of[operator]);
        own.map(|&(_, kernel)| kernel)
    }

    pub fn kernel_time(&self, operator: Call) -> Nanos {
        duration(self.kernels(operator).map(|kernel| &kernel.task))
    }
}
