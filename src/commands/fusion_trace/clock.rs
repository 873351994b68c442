//! Puts the log's local times, which name no zone, on the device's clock of epoch time.

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use serde::Serialize;
use serde_json::Value;

use crate::base::text::{Text, text};
use crate::base::time::{Nanos, Span, Timestamp, parse_micros};

const SECOND: i64 = 1_000_000_000;
/// Every zone in use is a multiple of this from UTC.
const QUARTER_HOUR: i64 = 15 * 60 * SECOND;
/// The offsets in use that are not whole hours, in minutes.
const ODD_OFFSETS: [i64; 13] = [-570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825];

pub struct Clock {
    pub zone: TimeZone,
    pub source: ZoneSource,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ZoneSource {
    Flag,
    StartInfo,
    /// The only zone under which the log overlaps the kernels.
    Overlap,
    Local,
}

impl Clock {
    pub fn choose(flag: Option<TimeZone>, recorded: Option<TimeZone>) -> Self {
        let (zone, source) = match (flag, recorded) {
            (Some(zone), _) => (zone, ZoneSource::Flag),
            (None, Some(zone)) => (zone, ZoneSource::StartInfo),
            (None, None) => (TimeZone::system(), ZoneSource::Local),
        };
        Self { zone, source }
    }

    /// An hour that daylight saving repeats has two readings; the nearer to `previous` is taken.
    pub fn instant(&self, time: DateTime, previous: Option<Timestamp>) -> Option<Timestamp> {
        let at = |offset: Offset| {
            Some(Timestamp(offset.to_timestamp(time).ok()?.as_nanosecond().try_into().ok()?))
        };
        match self.zone.to_ambiguous_timestamp(time).offset() {
            AmbiguousOffset::Unambiguous { offset }
            | AmbiguousOffset::Gap { before: offset, .. } => at(offset),
            AmbiguousOffset::Fold { before, after } => {
                let distance = |&reading: &Timestamp| previous.map(|near| (reading - near).0.abs());
                [at(before)?, at(after)?].into_iter().min_by_key(distance)
            }
        }
    }

    /// `+08:00`
    pub fn offset_text(&self, time: Timestamp) -> String {
        offset_text(self.offset(time))
    }

    fn offset(&self, time: Timestamp) -> i64 {
        let time = jiff::Timestamp::from_nanosecond(time.0.into()).unwrap_or_default();
        i64::from(self.zone.to_offset(time).seconds()) * SECOND
    }

    /// A time of the log, had it been read under another offset.
    pub fn reread(&self, time: Timestamp, offset: i64) -> Timestamp {
        time + Nanos(self.offset(time) - offset)
    }

    /// The offsets in use under which the log overlaps the kernels, whole hours first.
    pub fn overlapping_offsets(&self, host: Span, device: Span) -> Vec<i64> {
        let minutes = (-12..=14).map(|hours| hours * 60).chain(ODD_OFFSETS);
        let overlaps = |&offset: &i64| {
            !gap(Span::at(self.reread(host.start, offset), host.duration()), device).is_positive()
        };
        minutes.map(|minutes| minutes * 60 * SECOND).filter(overlaps).collect()
    }

    /// The clock of an offset that [`Self::overlapping_offsets`] gave.
    pub fn derived(offset: i64) -> Self {
        let offset = Offset::from_seconds((offset / SECOND) as i32).unwrap_or(Offset::UTC);
        Self { zone: TimeZone::fixed(offset), source: ZoneSource::Overlap }
    }

    /// A warning if the log and the kernels do not overlap.
    pub fn mismatch(&self, host: Span, device: Span) -> Option<Text> {
        let best = self.overlapping_offsets(host, device).first().copied();
        let gap = Some(gap(host, device)).filter(|gap| gap.is_positive())?;
        let remedy = match best.map(offset_text) {
            Some(zone) => text!("--tz {zone} would close the gap", "使用 --tz {zone} 可使两者重叠"),
            None => text!(
                "no time zone closes the gap, so check that they come from one run",
                "任何时区都无法使两者重叠，请确认它们来自同一次运行"
            ),
        };
        let seconds = gap.0 / SECOND;
        let gap = match seconds {
            ..60 => gap.to_string(),
            _ => format!("{} h {} min {} s", seconds / 3600, seconds / 60 % 60, seconds % 60),
        };
        Some(text!(
            "the log and the kernels are {gap} apart; {remedy}",
            "日志与算子在时间上相隔 {gap}；{remedy}",
            remedy
        ))
    }
}

/// Negative if they overlap.
fn gap(host: Span, device: Span) -> Nanos {
    (host.start - device.end).max(device.start - host.end)
}

pub fn offset_text(nanos: i64) -> String {
    let minutes = nanos.abs() / (60 * SECOND);
    format!("{}{:02}:{:02}", if nanos < 0 { '-' } else { '+' }, minutes / 60, minutes % 60)
}

/// `+08:00`, `+8`, `UTC+8`, `UTC` or an IANA name.
pub fn parse_zone(text: &str) -> Result<TimeZone, Text> {
    let fixed = || {
        let offset = text.strip_prefix("UTC").unwrap_or(text);
        let digits = offset.strip_prefix(['+', '-'])?;
        let (hours, minutes) = match digits.split_once(':') {
            None if digits.len() == 4 => digits.split_at_checked(2)?,
            split => split.unwrap_or((digits, "0")),
        };
        let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
        let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
        let seconds = if offset.starts_with('-') { -seconds } else { seconds };
        Offset::from_seconds(seconds).ok().filter(|_| minutes < 60).map(TimeZone::fixed)
    };
    let zone = fixed().or_else(|| TimeZone::get(text).ok());
    zone.ok_or_else(|| {
        text!(
            "give an offset such as +08:00, UTC, or a name such as Asia/Shanghai",
            "应为 +08:00 这样的偏移、UTC，或 Asia/Shanghai 这样的时区名"
        )
    })
}

/// msprof's `start_info` holds the start of the capture both in local time and in epoch time.
pub fn recorded_zone(start_info: &Value) -> Option<TimeZone> {
    let local: DateTime = start_info["collectionDateBegin"].as_str()?.parse().ok()?;
    let epoch = &start_info["collectionTimeBegin"];
    let epoch = epoch.as_str().map_or_else(|| epoch.to_string(), str::to_owned);
    let local_as_utc = Offset::UTC.to_timestamp(local).ok()?.as_nanosecond();
    let offset = local_as_utc - i128::from(parse_micros(epoch.as_bytes())?);
    let quarters = (offset as f64 / QUARTER_HOUR as f64).round() as i32;
    Offset::from_seconds(quarters.checked_mul(15 * 60)?).ok().map(TimeZone::fixed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn offset_of(zone: Option<TimeZone>) -> Option<String> {
        Some(Clock::choose(Some(zone?), None).offset_text(Timestamp(1_700_000_000 * SECOND)))
    }

    #[test]
    fn zones_are_offsets_or_names() {
        for (text, expected) in [
            ("+08:00", Some("+08:00")),
            ("UTC+8", Some("+08:00")),
            ("-0330", Some("-03:30")),
            ("UTC", Some("+00:00")),
            ("Asia/Kathmandu", Some("+05:45")),
            ("+08:75", None),
            ("8", None),
            ("Mars/Olympus", None),
        ] {
            assert_eq!(offset_of(parse_zone(text).ok()).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn start_info_gives_the_zone_to_a_quarter_hour() {
        let zone = |date: &str| {
            let info =
                json!({"collectionDateBegin": date, "collectionTimeBegin": "1659098679447393"});
            offset_of(recorded_zone(&info))
        };
        assert_eq!(zone("2022-07-29 20:44:39.447393").as_deref(), Some("+08:00"));
        assert_eq!(zone("2022-07-29 09:14:37.1").as_deref(), Some("-03:30"));
        assert_eq!(zone(""), None);
        assert_eq!(zone("2021-01-01 00:00:00"), None);
    }
}
