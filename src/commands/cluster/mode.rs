//! What `--mode` can name.

use anyhow::Result;

use super::recipes::{self, Recipe};
use super::tables::Parts;
use crate::base::error::usage_error;
use crate::base::text::text;

#[derive(Clone, Copy)]
pub struct Mode {
    pub name: &'static str,
    pub(super) work: Work,
}

#[derive(Clone, Copy)]
pub(super) enum Work {
    /// The viewer's tables. Only some of them make a recipe, which has a folder for its text.
    Tables(Parts, Option<&'static str>),
    Recipe(&'static Recipe),
}

/// The name, the [`Parts`] in their order, and the folder of one that is a recipe.
const TABLE_MODES: [(&str, [bool; 4], Option<&str>); 6] = [
    ("all", [true; 4], None),
    ("communication_time", [true, true, true, false], None),
    ("communication_matrix", [true, true, false, true], None),
    ("communication_group_map", [false, true, false, false], Some("CommunicationGroupMap")),
    ("communication_time_sum", [false, true, true, false], Some("CommunicationTimeSum")),
    ("communication_matrix_sum", [false, true, false, true], Some("CommMatrixSum")),
];

impl Mode {
    fn all() -> impl Iterator<Item = Self> {
        let tables = TABLE_MODES.map(|(name, [steps, groups, operations, matrix], folder)| Self {
            name,
            work: Work::Tables(Parts { steps, groups, operations, matrix }, folder),
        });
        let recipes = recipes::ALL.iter().map(|it| Self { name: it.name, work: Work::Recipe(it) });
        tables.into_iter().chain(recipes)
    }

    pub fn names() -> String {
        Self::all().map(|mode| mode.name).collect::<Vec<_>>().join(", ")
    }

    pub fn find(name: &str) -> Result<Self> {
        let wanted = name.replace('-', "_");
        Self::all().find(|mode| mode.name == wanted).ok_or_else(|| {
            let cause = text!("there is no mode {name:?}", "没有名为 {name:?} 的模式");
            let names = Self::names();
            usage_error(cause, text!("the modes are {names}", "可用的模式：{names}"))
        })
    }
}
