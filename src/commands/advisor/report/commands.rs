//! The commands that follow a finding up. They are made for each report, so no digest holds one.

use std::collections::BTreeSet;
use std::path::Path;

use super::Report;
use crate::base::table::Cell;
use crate::base::text::{ranges, shell_word};
use crate::base::time::Nanos;
use crate::checks::{CheckId, Commands, Evidence, Finding};

/// A longer name is no use on a command line, and its time finds the call as well.
const LONGEST_NAME: usize = 160;

/// How the advisor was called.
pub struct Invocation<'a> {
    pub path: &'a Path,
    /// The flags that decide what it finds, ready for a shell.
    pub flags: &'a [String],
    /// Digests have the findings, but no calls to list or to replay.
    pub is_on_digests: bool,
}

impl Invocation<'_> {
    fn command(&self, subcommand: &str, path: &Path, words: &[String]) -> String {
        // The parser would take such a path for a flag.
        let is_like_flag = path.as_os_str().as_encoded_bytes().starts_with(b"-");
        let path = shell_word(&Path::new(if is_like_flag { "." } else { "" }).join(path));
        let start = ["msprof-analyze", subcommand, "-d", &path];
        let rest = self.flags.iter().chain(words).map(String::as_str);
        Vec::from_iter(start.into_iter().chain(rest)).join(" ")
    }
}

impl Report {
    pub fn add_commands(&mut self, invocation: &Invocation) {
        for position in 0..self.findings.len() {
            let finding = &self.findings[position];
            let has_profiles = !invocation.is_on_digests;
            self.findings[position].commands = Some(Commands {
                evidence: self.evidence_command(position, invocation),
                calls: has_profiles.then(|| self.calls_command(finding, invocation)).flatten(),
                what_if: has_profiles.then(|| self.what_if_command(finding, invocation)).flatten(),
            });
        }
    }

    /// From 1. Unlike a position, it does not depend on which checks are shown.
    pub fn number_in_check(&self, position: usize) -> usize {
        let check = self.findings[position].check;
        self.findings[..=position].iter().filter(|it| it.check == check).count()
    }

    fn evidence_command(&self, position: usize, invocation: &Invocation) -> String {
        let check = self.findings[position].check;
        let mut words = vec!["evidence".to_owned(), parameter("check", check.as_str())];
        if self.findings.iter().filter(|it| it.check == check).count() > 1 {
            words.push(format!("nth={}", self.number_in_check(position)));
        }
        invocation.command("query", invocation.path, &words)
    }

    /// The calls behind its costliest row, or else what ran during the longest of them.
    fn calls_command(&self, finding: &Finding, invocation: &Invocation) -> Option<String> {
        let row = finding.evidence.first()?;
        let question = by_name(finding.check, row).or_else(|| self.by_time(finding, row))?;
        let (path, ranks) = match finding.measured_on {
            Some(profile) => self.address(profile, invocation)?,
            None => (Some(invocation.path).filter(|_| self.is_of_one_workload())?, None),
        };
        let ranks = ranks.map(|rank| format!("--rank {rank}"));
        Some(invocation.command("query", path, &Vec::from_iter(ranks.into_iter().chain(question))))
    }

    fn by_time(&self, finding: &Finding, row: &Evidence) -> Option<Vec<String>> {
        /// Of the window: shorter events would bury those that fill it.
        const SHORTEST: f64 = 0.01;
        let (start, length) = (row.at?, Some(row.longest).filter(|it| it.is_positive())?);
        let profile = finding.measured_on.or(finding.profiles.first().copied())?;
        // Without start times, there is no window to look into.
        self.profiles[profile].steps.first()?.start?;
        use CheckId::{AffinityApi, CpuFallback, DynamicShape, Gc, Recompilation, Syncbn};
        let on_host = [AffinityApi, CpuFallback, DynamicShape, Gc, Recompilation, Syncbn];
        let is_on_host =
            on_host.contains(&finding.check) && self.profiles[profile].launcher_share > 0.0;
        let mut words = vec![
            if is_on_host { "host-window" } else { "window" }.to_owned(),
            format!("from=@{start}"),
            format!("to=@{}", start + length),
        ];
        let shortest = length.scaled(SHORTEST);
        words
            .extend((shortest >= Nanos(1000)).then(|| format!("shortest={}us", shortest.0 / 1000)));
        Some(words)
    }

    /// The path, and the rank under it, that lead to one profile alone.
    fn address<'a>(
        &'a self,
        profile: usize,
        invocation: &Invocation<'a>,
    ) -> Option<(&'a Path, Option<u32>)> {
        let (all, own) = (&self.profiles, &self.profiles[profile]);
        if all.len() == 1 {
            return Some((invocation.path, None));
        }
        let is_told_by_rank = all.iter().all(|it| it.rank.is_some())
            && all.iter().filter(|it| it.rank == own.rank).count() == 1;
        match is_told_by_rank {
            true => Some((invocation.path, own.rank)),
            false => Some((self.own_path(profile, invocation)?, None)),
        }
    }

    /// A capture inside an archive has none, nor a device that shares its capture.
    fn own_path(&self, profile: usize, invocation: &Invocation) -> Option<&Path> {
        let path = Path::new(&self.profiles[profile].path);
        let within = self.profiles.iter().filter(|it| Path::new(&it.path).starts_with(path));
        (within.count() == 1 && path != invocation.path && path.exists()).then_some(path)
    }

    fn what_if_command(&self, finding: &Finding, invocation: &Invocation) -> Option<String> {
        finding.saving?;
        let profile = *finding.profiles.first()?;
        let job = self.jobs.iter().find(|job| job.profiles.contains(&profile));
        let path = match job {
            _ if self.is_of_one_workload() => invocation.path,
            None => self.own_path(profile, invocation)?,
            Some(job) => self.own_folder(&job.profiles)?,
        };
        let mut words = vec![format!("--remove {}", self.selector(finding))];
        if let Some(job) = job {
            let chosen: BTreeSet<u32> = match finding.check.compares_ranks() {
                true if finding.check == CheckId::SlowRank => {
                    finding.rank.into_iter().filter(|it| job.ranks.contains(it)).collect()
                }
                true => BTreeSet::new(),
                false => {
                    // A rank with totals only has no findings, but runs the code of its stage.
                    let is_fixed = |rank: &u32| finding.ranks.contains(rank);
                    let shares_code = |rank: &u32| {
                        let stage = job.stages.iter().find(|stage| stage.contains(rank));
                        stage.is_none_or(|stage| stage.iter().any(is_fixed))
                    };
                    let all = job.ranks.iter().zip(&job.profiles);
                    let follows =
                        |rank, at: usize| self.profiles[at].kernels == 0 && shares_code(rank);
                    all.filter(|&(rank, &at)| is_fixed(rank) || follows(rank, at))
                        .map(|it| *it.0)
                        .collect()
                }
            };
            if (1..job.ranks.len()).contains(&chosen.len()) {
                words.push(format!("--ranks {}", ranges(&Vec::from_iter(chosen)).replace(' ', "")));
            }
        }
        Some(invocation.command("what-if", path, &words))
    }

    /// With its title, if its check has another fix on one of its profiles.
    fn selector(&self, finding: &Finding) -> String {
        let is_sibling = |it: &Finding| {
            it.check == finding.check
                && it.saving.is_some()
                && it.title != finding.title
                && it.profiles.iter().any(|at| finding.profiles.contains(at))
        };
        if !self.findings.iter().any(is_sibling) {
            return format!("check:{}", finding.check);
        }
        // The figures in a title differ between the ranks that share a finding.
        let is_merged = finding.measured_on.is_some() && finding.profiles.len() > 1;
        let varies = |c: char| c.is_control() || is_merged && (c.is_ascii_digit() || c == '.');
        let title = finding.title.en.replace(varies, "*");
        shell_word(Path::new(&format!("check:{}:{title}", finding.check)))
    }

    /// The folder that holds these profiles and no others.
    fn own_folder(&self, profiles: &[usize]) -> Option<&Path> {
        let path = |at: usize| Path::new(&self.profiles[at].path);
        let holds_all = |folder: &&Path| profiles.iter().all(|&at| path(at).starts_with(folder));
        let folder = path(*profiles.first()?).ancestors().find(holds_all)?;
        let held = (0..self.profiles.len()).filter(|&at| path(at).starts_with(folder)).count();
        (held == profiles.len() && folder.is_dir()).then_some(folder)
    }
}

/// For the checks whose rows are the calls of one kernel or one host function.
fn by_name(check: CheckId, row: &Evidence) -> Option<Vec<String>> {
    use CheckId::{
        AicoreCube, AicoreFa, AicoreVector, Aicpu, BlockDim, CpuCollective, CubeUnused, Dataloader,
        DominantKernel, Frequency, KernelBenchmark, MemoryOps, MoeExchange, OpBound, OpCompile,
        Roofline, ScalarBound, SyncStream, WeightFormat,
    };
    let is_plain = |text: &str| text.len() <= LONGEST_NAME && !text.contains(char::is_control);
    let shapes = match check {
        AicoreCube | AicoreFa | AicoreVector | Aicpu | BlockDim | CubeUnused | DominantKernel
        | KernelBenchmark | OpBound | Roofline | ScalarBound | WeightFormat => {
            row.facts.get("input_shapes").filter(|_| row.facts.contains_key("task_type"))
        }
        CpuCollective | Dataloader | Frequency | MemoryOps | MoeExchange | OpCompile
        | SyncStream => None,
        _ => return None,
    };
    let name = Some(&row.name.en).filter(|name| **name == row.name.zh && is_plain(name))?;
    let literal = |c: char| if "*?[".contains(c) { format!("[{c}]") } else { c.into() };
    let name = parameter("name", &String::from_iter(name.chars().map(literal)));
    let shapes = shapes.map(Cell::to_string).filter(|it| is_plain(it));
    let shapes = shapes.map(|it| parameter("shapes", &it));
    Some(
        ["slowest".to_owned(), name]
            .into_iter()
            .chain(shapes)
            .chain(["limit=all".into()])
            .collect(),
    )
}

fn parameter(name: &str, value: &str) -> String {
    format!("{name}={}", shell_word(Path::new(value)))
}
