//! Interned strings and call stacks. Ids depend on thread timing, so never sort by one.

use std::borrow::Cow;

use indexmap::IndexSet;
use rayon::prelude::*;
use rustc_hash::FxBuildHasher;

use crate::base::parallel::PER_THREAD;

/// A string of one profile. The default is the empty string, which stands for "absent".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Name(u32);

/// A call stack: a node of a prefix tree. The default is the empty stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct StackId(u32);

/// An interned [`Detail`]. The default has no stack and no shapes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct DetailId(u32);

/// What a host operator records beside its name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Detail {
    pub stack: StackId,
    /// One item per argument, separated by `;`.
    pub shapes: Name,
    pub types: Name,
    /// Those of scalars and lists, where the trace has them.
    pub values: Name,
}

impl Name {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_empty() { other } else { self }
    }

    /// The position in a table made by [`Names::tabulate`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl StackId {
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The position in a table made by [`Names::fold_stacks`].
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub struct Names {
    strings: IndexSet<Box<str>, FxBuildHasher>,
    /// A caller's stack and the frame on top of it.
    stacks: IndexSet<(StackId, Name), FxBuildHasher>,
    details: IndexSet<Detail, FxBuildHasher>,
}

impl Default for Names {
    fn default() -> Self {
        Self {
            strings: IndexSet::from_iter([Box::default()]),
            stacks: IndexSet::from_iter([Default::default()]),
            details: IndexSet::from_iter([Detail::default()]),
        }
    }
}

impl Names {
    pub fn intern(&mut self, text: &str) -> Name {
        let known = self.strings.get_index_of(text);
        Name(known.unwrap_or_else(|| self.strings.insert_full(text.into()).0) as u32)
    }

    /// The stack of `frame` called from `caller`.
    pub fn push_frame(&mut self, caller: StackId, frame: Name) -> StackId {
        StackId(self.stacks.insert_full((caller, frame)).0 as u32)
    }

    pub fn intern_detail(&mut self, detail: Detail) -> DetailId {
        DetailId(self.details.insert_full(detail).0 as u32)
    }

    pub fn text(&self, name: Name) -> &str {
        &self.strings[name.index()]
    }

    /// The text for a person to read: a mangled C++ name is demangled.
    pub fn readable(&self, name: Name) -> Cow<'_, str> {
        let text = self.text(name);
        let symbol = text.starts_with("_Z").then(|| cpp_demangle::Symbol::new(text).ok()).flatten();
        symbol.and_then(|symbol| symbol.demangle().ok()).map_or(text.into(), Cow::Owned)
    }

    pub fn detail(&self, id: DetailId) -> Detail {
        self.details[id.0 as usize]
    }

    /// Innermost first.
    pub fn frames(&self, mut stack: StackId) -> impl Iterator<Item = Name> + '_ {
        std::iter::from_fn(move || {
            let (caller, frame) = self.stacks[stack.index()];
            (!std::mem::replace(&mut stack, caller).is_empty()).then_some(frame)
        })
    }

    /// `judge` of every string, so that millions of events can be tested by table look-up.
    pub fn tabulate<T>(&self, judge: impl FnMut(&str) -> T) -> Vec<T> {
        self.strings.iter().map(|text| &**text).map(judge).collect()
    }

    /// The same on all threads. The caller must hold no lock, since it may take on other work.
    pub fn par_tabulate<T: Send>(&self, judge: impl Fn(&str) -> T + Sync) -> Vec<T> {
        let indices = (0..self.strings.len()).into_par_iter().with_min_len(PER_THREAD);
        indices.map(|index| judge(&self.strings[index])).collect()
    }

    /// A value for every stack, each derived from its caller's value and its innermost frame.
    pub fn fold_stacks<T: Copy>(&self, empty: T, extend: impl Fn(T, Name) -> T) -> Vec<T> {
        let mut values = vec![empty];
        for &(caller, frame) in self.stacks.iter().skip(1) {
            values.push(extend(values[caller.index()], frame));
        }
        values
    }

    pub fn has_stacks(&self) -> bool {
        self.stacks.len() > 1
    }
}
