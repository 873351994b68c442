//! What a spool says about its process, and about what it lacks.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;

use super::format::{Counters, setting};
use crate::base::text::{Text, counted, text};
use crate::commands::record::kinds::{Feed, Kind, result_meaning};

#[derive(Default)]
pub struct Process {
    pub id: u32,
    /// In Unix nanoseconds.
    pub started: u64,
    pub host: String,
    pub variables: BTreeMap<String, String>,
    /// msPTI's result of enabling each.
    pub feeds: BTreeMap<Feed, u32>,
    pub records: BTreeMap<Kind, u64>,
    /// Entries and exits.
    pub callbacks: u64,
    /// Records that came without a time, and so have no place on a timeline.
    pub untimed: u64,
}

impl Process {
    pub fn has(&self, kind: Kind) -> bool {
        self.feeds.get(&Feed::Activity(kind)) == Some(&0)
    }

    fn setting(&self, name: &CStr) -> Option<&str> {
        self.variables.get(name.to_str().ok()?).map(String::as_str)
    }

    /// An inner launcher comes before an outer one. Containers often preset `RANK` to the number of
    /// the node, so it comes first only beside the `LOCAL_RANK` that torchrun and its kin set.
    pub fn rank(&self) -> Option<u32> {
        let torchrun = self.variables.contains_key("LOCAL_RANK").then_some("RANK");
        let others = ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "RANK_ID", "RANK", "SLURM_PROCID"];
        torchrun.into_iter().chain(others).find_map(|name| self.variables.get(name)?.parse().ok())
    }

    pub fn keeps_domain(&self, domain: &str) -> bool {
        let listed = |name| self.setting(name).map(|list| list.split(',').any(|it| it == domain));
        listed(setting::KEPT_DOMAINS).unwrap_or(true)
            && listed(setting::MUTED_DOMAINS) != Some(true)
    }

    pub fn records_read(&self) -> u64 {
        self.records.values().sum::<u64>() + self.callbacks
    }

    pub fn refusals(&self) -> impl Iterator<Item = Text> {
        self.feeds.iter().filter(|(_, result)| **result != 0).map(|(feed, &result)| {
            let why = result_meaning(result);
            text!("msPTI refuses {feed} ({why})", "msPTI 拒绝开启 {feed}（{why}）", why)
        })
    }

    /// What a reader of the recording should know, although nothing was lost.
    pub fn remarks(&self) -> Vec<Text> {
        let mut remarks: Vec<Text> = self.refusals().collect();
        let count = |kind| self.records.get(&kind).copied().unwrap_or(0);
        let collectives = count(Kind::Communication) + count(Kind::Hccl);
        if collectives > 0 && self.rank().is_some() && self.setting(setting::FROM).is_some() {
            remarks.push(Text::new(
                "the capture began after --delay, so the ranks may number their collectives differently; treat waits between ranks with care",
                "采集在 --delay 之后才开始，各 rank 的通信算子编号可能不一致；请谨慎看待 rank 之间的等待",
            ));
        }
        remarks
    }

    /// Records that msPTI handed over and that the spool does not have.
    pub fn dropped(&self, counters: Option<Counters>) -> u64 {
        counters.map_or(0, |counters| counters.received.saturating_sub(self.records_read()))
    }

    pub fn losses(&self, counters: Option<Counters>, lost_bytes: u64) -> Vec<Text> {
        let (dropped, untimed) = (self.dropped(counters), self.untimed);
        let Counters { discarded, unreadable_bytes, denied_buffers, write_error, finished, .. } =
            counters.unwrap_or_default();
        let cause = match write_error {
            1.. => {
                let error = io::Error::from_raw_os_error(write_error as i32);
                text!(": writing failed with {error}", "：写入失败，{error}")
            }
            0 if discarded > 0 => Text::new(
                ": they came faster than the disk took them, or are of an unknown kind",
                "：其产生速度超过了磁盘写入速度，或其类型未知",
            ),
            0 => Text::default(),
        };
        let [records, timeless, buffers] =
            [(dropped, "record"), (untimed, "record"), (denied_buffers, "buffer")]
                .map(|(count, noun)| counted(count as usize, noun));
        let losses = [
            (
                counters.is_none(),
                text!(
                    "the spool's head is damaged, so dropped records cannot be counted",
                    "spool 文件头已损坏，无法统计丢弃的记录"
                ),
            ),
            (
                counters.is_some() && !finished,
                text!(
                    "the recording has no orderly end, as after a kill, _exit or exec; up to a second of it is missing",
                    "记录未正常结束（如进程被杀死、调用 _exit 或 exec）；最后约一秒的数据缺失"
                ),
            ),
            (
                dropped > 0,
                text!("dropped {records}{cause}", "丢弃了 {dropped} 条记录{cause}", cause),
            ),
            (
                lost_bytes > 0,
                text!(
                    "skipped {lost_bytes} bytes of the spool that are cut off or damaged",
                    "已跳过 spool 中被截断或损坏的 {lost_bytes} 字节"
                ),
            ),
            (
                unreadable_bytes > 0,
                text!(
                    "msPTI could not read {unreadable_bytes} bytes of its own records",
                    "msPTI 无法读取其自身的 {unreadable_bytes} 字节记录"
                ),
            ),
            (
                denied_buffers > 0,
                text!(
                    "msPTI was denied {buffers} to bound its memory, and dropped records that it does not count; record fewer kinds",
                    "为限制内存，{denied_buffers} 次未向 msPTI 提供缓冲区，其间丢弃的记录无法统计；请减少采集类型"
                ),
            ),
            (
                untimed > 0,
                text!("left out {timeless} with no time", "已忽略 {untimed} 条没有时间的记录"),
            ),
        ];
        losses.into_iter().filter_map(|(happened, text)| happened.then_some(text)).collect()
    }
}
