//! `communication.json`: the vendor's analysis of each collective.

use std::fmt;

use anyhow::Result;
use serde::Deserialize;
use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};

use super::input::InputFile;
use super::intern::SharedNames;
use crate::model::{Collective, LinkTraffic, Task, Traffic, Warning};
use crate::text::text;
use crate::time::{Nanos, Span, Timestamp};

/// One operation, in the units of the vendor's tables: µs for the start, else ms and 10^6 bytes.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Times {
    #[serde(rename = "Start Timestamp(us)")]
    pub start: Option<f64>,
    #[serde(rename = "Elapse Time(ms)")]
    pub elapsed: Option<f64>,
    #[serde(rename = "Transit Time(ms)")]
    pub transit: Option<f64>,
    #[serde(rename = "Wait Time(ms)")]
    pub wait: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Transfer {
    #[serde(rename = "Transit Size(MB)")]
    pub size: Option<f64>,
    #[serde(rename = "Transit Time(ms)")]
    pub time: Option<f64>,
}

impl Times {
    /// `None` for a summary row, which has no start.
    pub fn collective(
        &self,
        name: &str,
        group: &str,
        step: &str,
        names: &SharedNames,
    ) -> Option<Collective> {
        let start = self.start.filter(|&start| start > 0.0 && !name.starts_with("Total"))?;
        let start =
            Timestamp((start as i64).saturating_mul(1000)) + Nanos::from_micros(start.fract());
        let millis = |value: Option<f64>| Nanos::from_millis(value.unwrap_or(0.0).max(0.0));
        let task = Task {
            span: Span::at(start, millis(self.elapsed)),
            name: names.lock().intern(name),
            recorded_step: step.trim_start_matches("step").parse().ok(),
            ..Task::default()
        };
        let traffic =
            Traffic { transit: millis(self.transit), wait: millis(self.wait), links: Vec::new() };
        Some(Collective {
            task,
            group_hash: group.parse().ok(),
            traffic: Some(traffic),
            ..Collective::default()
        })
    }
}

impl Transfer {
    /// A transport is counted once, however often the table repeats it.
    pub fn add_to(&self, collective: &mut Collective, transport: &str) {
        let bytes = self.size.unwrap_or(0.0) * 1e6;
        let unlisted = |traffic: &&mut Traffic| bytes > 0.0 && traffic.over(transport).is_none();
        if let Some(traffic) = collective.traffic.as_mut().filter(unlisted) {
            let time = Nanos::from_millis(self.time.unwrap_or(0.0));
            traffic.links.push(LinkTraffic { transport: transport.to_owned(), bytes, time });
        }
    }
}

pub fn read(file: &InputFile, names: &SharedNames) -> Result<(Vec<Collective>, Vec<Warning>)> {
    let content = file.read_text()?;
    let mut collectives = Vec::new();
    let root = Node { key: "", step: "", names, collectives: &mut collectives };
    let failure = root.deserialize(&mut serde_json::Deserializer::from_str(&content)).err();
    let warning = failure.map(|cause| {
        let kept = collectives.len();
        let message = text!(
            "the JSON is damaged ({cause}); the {kept} collectives before that are used",
            "JSON 已损坏（{cause}）；使用损坏处之前的 {kept} 个通信算子"
        );
        Warning::damage(&file.path, message)
    });
    Ok((collectives, warning.into_iter().collect()))
}

/// Any object of the file. Operations lie under a step and a kind, or at the top in msprof's file.
struct Node<'a> {
    key: &'a str,
    step: &'a str,
    names: &'a SharedNames,
    collectives: &'a mut Vec<Collective>,
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object of steps or operations")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<(), M::Error> {
        let mut times: Option<Times> = None;
        let mut transfers: indexmap::IndexMap<String, Transfer> = indexmap::IndexMap::new();
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "Communication Time Info" => times = Some(map.next_value()?),
                "Communication Bandwidth Info" => transfers = map.next_value()?,
                _ if times.is_some() => drop(map.next_value::<IgnoredAny>()?),
                key => {
                    let step = if key.starts_with("step") { key } else { self.step };
                    map.next_value_seed(Node {
                        key,
                        step,
                        names: self.names,
                        collectives: self.collectives,
                    })?;
                }
            }
        }
        let (name, group) = self.key.split_once('@').unwrap_or((self.key, ""));
        if let Some(mut collective) =
            times.and_then(|times| times.collective(name, group, self.step, self.names))
        {
            transfers
                .iter()
                .for_each(|(transport, transfer)| transfer.add_to(&mut collective, transport));
            self.collectives.push(collective);
        }
        Ok(())
    }
}
