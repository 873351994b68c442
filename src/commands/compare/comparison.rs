//! The result: one typed value, which every output renders. It is also the JSON that programs
//! read, so a field, once released, keeps its name and meaning.

use indexmap::IndexSet;
use serde::Serialize;

use super::batches::KindPair;
use super::comparability::{cautions, of_servers, sides_where};
use super::findings::{self, Advice, FindingChange};
use super::largest_changes::{self, NamedChange};
use super::limits::LimitResult;
use super::model::ModelChange;
use super::plan::PlanOutcome;
use super::ranks::{RankPair, are_ranks, pair_up};
use super::set_aside::SetAsideChange;
use super::sheets::OverallMetric;
use super::step_groups::GroupPair;
use super::verdict::{Judgement, Verdict};
use super::waterfall::{self, CauseShift};
use super::{Snapshot, wording};
use crate::base::text::{Text, text};
use crate::digest::ProfileSummary;
use crate::model::Warning;

const SCHEMA_VERSION: u32 = 1;

/// For clusters, all but `ranks`, `reasons`, `limits`, `warnings`, `findings` and `plan` is about the leading pair of ranks.
#[derive(Serialize, schemars::JsonSchema)]
pub struct Comparison {
    pub schema_version: u32,
    #[serde(flatten)]
    pub judgement: Judgement,
    pub summary: Text,
    /// Why it is inconclusive.
    pub reasons: Vec<Text>,
    pub cautions: Vec<Text>,
    pub limits: Vec<LimitResult>,
    /// Whether any input was damaged or missing.
    pub partial: bool,
    pub warnings: Vec<Warning>,
    /// The first decides the verdict, and the figures and the waterfall are its own.
    pub groups: Vec<GroupPair>,
    /// For servers: each kind of step, at the sizes that both sides have.
    pub kinds: Vec<KindPair>,
    pub set_aside: Vec<SetAsideChange>,
    /// The changes add up to the change in step time.
    pub waterfall: Vec<CauseShift>,
    /// Null unless both sides show phases or layers, in steps that are alike.
    pub model: Option<ModelChange>,
    pub findings: Vec<FindingChange>,
    pub plan: PlanOutcome,
    pub kernels: Vec<NamedChange>,
    pub operators: Vec<NamedChange>,
    pub overall: Vec<OverallMetric>,
    /// Which sheets were wanted and are missing, and why.
    pub omissions: Vec<Text>,
    pub ranks: Vec<RankPair>,
    pub base: ProfileSummary,
    pub comparison: ProfileSummary,
    /// The leading pair's positions among each side's snapshots.
    #[serde(skip)]
    pub leading: [usize; 2],
    /// Whether the pairs are the ranks of one job, and not separate runs.
    #[serde(skip)]
    pub are_ranks: bool,
    /// Which inputs or parts of them are missing. These are the first of `reasons`.
    #[serde(skip)]
    pub missing: Vec<Text>,
}

impl Comparison {
    /// Each side has at least one snapshot. `warnings` are about inputs that gave none.
    pub fn new(sides: [&[Snapshot]; 2], warnings: [&[Warning]; 2]) -> Self {
        let (ranks, mut missing) = pair_up(sides);
        let warnings = [0, 1].map(|side| {
            let own = sides[side].iter().flat_map(|snapshot| &snapshot.diagnosis.warnings);
            warnings[side].iter().chain(own).cloned().collect::<Vec<Warning>>()
        });
        let damaged = warnings.each_ref().map(|own| own.iter().any(|warning| warning.damage));
        missing.extend(sides_where(damaged).map(|side| {
            text!(
                "Data is missing from {side}; see the warnings.",
                "{side}存在不完整的数据，详见告警。",
                side
            )
        }));
        let obstacles = ranks.iter().flat_map(|pair| &pair.obstacles);
        let reasons: IndexSet<&Text> = missing.iter().chain(obstacles).collect();
        let mut reasons: Vec<Text> = reasons.into_iter().cloned().collect();

        let leading = ranks.iter().min_by_key(|pair| pair.precedence()).expect("there is a pair");
        let pair = [0, 1].map(|side| &sides[side][leading.positions[side]]);
        let (mut judgement, mut cautions) = (leading.judgement, cautions(pair, &leading.groups[0]));
        if reasons.is_empty() {
            let doubts = leading.unpaired.iter().chain(&leading.doubts).cloned();
            match judgement.verdict {
                Verdict::Inconclusive => reasons.extend(doubts),
                _ => cautions.extend(doubts),
            }
            cautions.extend(leading.cautions.iter().cloned());
            let counted = pair[0].summary().counted_steps().map(|step| step.duration).sum();
            cautions.extend(leading.set_aside.iter().filter_map(|it| wording::set_up(it, counted)));
        } else {
            judgement.verdict = Verdict::Inconclusive;
        }
        let (are_ranks, waterfall) =
            (are_ranks(sides), waterfall::between(pair, &leading.groups[0]));
        cautions.extend(of_servers(pair, &judgement, &leading.groups[0], &waterfall));
        let mut comparison = Self {
            schema_version: SCHEMA_VERSION,
            judgement,
            summary: wording::summary(judgement.verdict, leading, pair)
                .then(wording::cluster(&ranks, leading, are_ranks)),
            reasons,
            cautions,
            limits: Vec::new(),
            partial: damaged.contains(&true),
            warnings: IndexSet::<Warning>::from_iter(warnings.concat()).into_iter().collect(),
            groups: leading.groups.clone(),
            kinds: leading.kinds.clone(),
            set_aside: leading.set_aside.clone(),
            waterfall,
            model: ModelChange::between(pair.map(Snapshot::summary), &leading.groups[0]),
            findings: Vec::new(),
            plan: PlanOutcome::default(),
            kernels: largest_changes::kernels(pair.map(|side| &side.totals)),
            operators: largest_changes::operators(pair.map(|side| &side.totals)),
            overall: Vec::new(),
            omissions: Vec::new(),
            base: pair[0].summary().clone(),
            comparison: pair[1].summary().clone(),
            leading: leading.positions,
            are_ranks,
            missing,
            ranks,
        };
        comparison.weigh_advice(pair.map(|side| Advice::of(&side.diagnosis)).each_ref());
        comparison
    }

    pub fn weigh_advice(&mut self, sides: [&Advice; 2]) {
        self.findings = findings::between(sides);
        self.plan = PlanOutcome::of(sides, &self.findings);
    }
}
