//! One side of a comparison: its ranks reduced to snapshots, and the way back to a whole profile.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;

use super::findings::Advice;
use crate::analysis::Ledger;
use crate::checks::{Checked, Status, check_job};
use crate::config::Config;
use crate::digest::{Diagnosis, ProfileSummary};
use crate::digest::{Digest, Inputs, Settings};
use crate::job::replay::JobReplay;
use crate::job::summary::{Identity, Totals};
use crate::job::{RankSummaries, links, mixed_runs};
use crate::model::{Profile, Warning};
use crate::read::{self, Capture, Discovery, LoadOptions};

/// The part of a rank's digest that a comparison uses.
pub struct Snapshot {
    pub identity: Identity,
    pub diagnosis: Diagnosis,
    pub totals: Totals,
}

impl Snapshot {
    pub fn of(digest: &Digest) -> Self {
        let mut diagnosis = digest.diagnosis.clone();
        diagnosis.findings.iter_mut().for_each(|finding| finding.evidence = Vec::new());
        Self { identity: digest.identity.clone(), diagnosis, totals: digest.totals.clone() }
    }

    pub fn summary(&self) -> &ProfileSummary {
        &self.diagnosis.summary
    }

    pub fn is_partial(&self) -> bool {
        self.diagnosis.warnings.iter().any(|warning| warning.damage)
    }
}

pub fn identities(snapshots: &[Snapshot]) -> Vec<&Identity> {
    snapshots.iter().map(|snapshot| &snapshot.identity).collect()
}

pub struct Side<'a> {
    path: &'a Path,
    pub settings: Settings<'a>,
    /// Never empty.
    pub snapshots: Vec<Snapshot>,
    /// About inputs that gave no snapshot, or that are not of one run.
    pub warnings: Vec<Warning>,
    /// Set if the snapshots are the ranks of one job.
    pub job_advice: Option<Advice>,
    origin: Origin,
}

enum Origin {
    /// One capture, which stays in memory: a profile for each snapshot.
    Loaded(Vec<Profile>),
    /// Many captures, each dropped as soon as it is reduced.
    Cluster,
    Digests,
}

impl<'a> Side<'a> {
    pub fn open(path: &'a Path, inputs: Inputs, settings: Settings<'a>) -> Result<Self> {
        let (mut snapshots, mut summaries) = (Vec::new(), RankSummaries::default());
        let mut take = |digest: Digest| {
            snapshots.push(Snapshot::of(&digest));
            summaries.add(digest.identity, digest.timeline, &digest.tables);
        };
        let (origin, mut warnings) = match inputs {
            Inputs::Profiles(Discovery { captures, warnings }) if captures.len() == 1 => {
                let profiles = load(&captures[0], settings)?;
                for profile in &profiles {
                    take(Digest::of(profile, settings, profiles.len() == 1)?);
                }
                (Origin::Loaded(profiles), warnings)
            }
            Inputs::Profiles(_) => (Origin::Cluster, inputs.for_each(settings, take)?),
            Inputs::Digests { .. } => (Origin::Digests, inputs.for_each(settings, take)?),
        };
        warnings.extend(mixed_runs(&identities(&snapshots)));
        let job_advice = advise_job(&summaries, &snapshots, settings.config);
        Ok(Self { path, settings, snapshots, warnings, job_advice, origin })
    }

    pub fn rename(&mut self, names: &BTreeMap<String, String>) {
        self.snapshots.iter_mut().for_each(|snapshot| snapshot.totals.rename(names));
    }

    pub fn has_profiles(&self) -> bool {
        !matches!(self.origin, Origin::Digests)
    }

    /// The profile behind a snapshot, once. Of a cluster, that one capture is read again.
    pub fn take_profile(&mut self, position: usize) -> Result<Option<Profile>> {
        match std::mem::replace(&mut self.origin, Origin::Digests) {
            Origin::Loaded(mut profiles) => Ok(Some(profiles.swap_remove(position))),
            Origin::Digests => Ok(None),
            Origin::Cluster => {
                let wanted = self.snapshots[position].summary();
                let is_wanted =
                    |capture: &Capture| capture.info.path.display().to_string() == wanted.path;
                let Some(capture) = read::discover(self.path)?.captures.into_iter().find(is_wanted)
                else {
                    return Ok(None);
                };
                let profiles = load(&capture, self.settings)?;
                Ok(profiles.into_iter().find(|profile| profile.info.device == wanted.device))
            }
        }
    }
}

fn advise_job(
    summaries: &RankSummaries,
    snapshots: &[Snapshot],
    config: &Config,
) -> Option<Advice> {
    let jobs = summaries.jobs();
    let job = jobs.first().filter(|job| job.ranks.len() == snapshots.len().max(2))?;
    let on_ranks = snapshots.iter().flat_map(|it| it.diagnosis.findings.clone()).collect();
    let Checked { findings, results } =
        check_job(&JobReplay::of(job), &links(job), on_ranks, config);
    let of_ranks = snapshots.iter().flat_map(|it| &it.diagnosis.checks);
    let ran = of_ranks.filter(|it| it.status != Status::Skipped).map(|it| (it.check, it.clone()));
    let checks = IndexMap::<_, _>::from_iter(ran).into_values().chain(results).collect();
    Some(Advice {
        findings,
        checks,
        ledger: Ledger::mean(snapshots.iter().map(|it| &it.summary().ledger)),
        is_of_job: true,
    })
}

fn load(capture: &Capture, settings: Settings) -> Result<Vec<Profile>> {
    let progress = read::progress_over(std::slice::from_ref(capture), settings.source);
    read::load(
        capture,
        LoadOptions {
            source: settings.source,
            extras: true,
            roles: &settings.config.role,
            progress: Some(&progress),
        },
    )
}
