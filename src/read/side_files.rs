//! `profiler_info*.json`, `profiler_metadata.json` and `info.json.*`: how a capture was made.

use anyhow::Result;
use serde_json::Value;

use super::input::{COPY_AGAIN, InputFile};
use crate::base::error::file_error;
use crate::base::text::text;
use crate::model::{Format, Group, Info, PipelineSchedule, group_hash};

pub fn parse(file: &InputFile) -> Result<Value> {
    let invalid = |cause| {
        file_error(
            &file.path,
            text!("not valid JSON: {cause}", "不是有效的 JSON：{cause}"),
            COPY_AGAIN,
        )
    };
    serde_json::from_str(&file.read_text()?).map_err(invalid)
}

/// A number that may be written as a string, or as `4.0`. -1 means unknown.
pub fn unsigned(value: &Value) -> Option<u32> {
    let whole = || value.as_f64().filter(|it| it.fract() == 0.0 && *it >= 0.0).map(|it| it as u64);
    let number = whole().or_else(|| value.as_str()?.trim().parse().ok())?;
    number.try_into().ok().filter(|&number| number != u32::MAX)
}

/// Some releases write a name with a leading underscore.
fn member<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    object.get(format!("_{name}")).or_else(|| object.get(name))
}

pub fn apply_profiler_info(json: &Value, info: &mut Info) {
    // torch_npu has the first two, and MindSpore the third.
    let config = &json["config"];
    let groups =
        [&config["experimental_config"], &config["common_config"], &json["profiler_parameters"]];
    let option = |name| groups.into_iter().find_map(|it| member(it, name)).unwrap_or(&Value::Null);
    let mentions = |name, word| option(name).to_string().to_lowercase().contains(word);
    let level = option("profiler_level").as_str().and_then(|level| level.strip_prefix("Level"));
    let settings = &mut info.settings;
    settings.level = level.and_then(|digit| digit.parse().ok());
    settings.records_gc = option("gc_detect_threshold").is_number();
    settings.host = mentions("activities", "cpu");
    settings.device = mentions("activities", "npu");
    settings.pipe_counters = mentions("aic_metrics", "pipe") || mentions("aicore_metrics", "pipe");
    settings.stacks = option("with_stack").as_bool() == Some(true);
    settings.memory = option("profile_memory").as_bool() == Some(true);
    settings.active_steps = member(option("schedule"), "active").and_then(unsigned).unwrap_or(0);
    for (key, component) in
        [("cann_version", "cann"), ("torch_npu_version", "torch_npu"), ("ms_version", "mindspore")]
    {
        if let Some(version) = json[key].as_str() {
            info.versions.insert(component.to_owned(), version.to_owned());
        }
    }
}

/// One entry of `profiler_metadata.json`, or one row of a database's `META_DATA`.
pub fn apply_metadata(key: &str, value: &Value, info: &mut Info) {
    if let ("MSPTI_KINDS", Some(kinds)) = (key, value.as_array()) {
        info.format = Format::Mspti;
        let has = |name: &str| kinds.iter().any(|kind| kind == name);
        info.settings.launches_only = !has("acl_api");
        (info.settings.host, info.settings.device) = (has("api"), has("kernel"));
    }
    let Some(entries) = value.as_object() else { return };
    match key {
        "ENV_VARIABLES" => {
            let text = |value: &Value| match value {
                Value::String(text) => text.clone(),
                Value::Null => String::new(),
                other => other.to_string(),
            };
            info.environment =
                Some(entries.iter().map(|(name, value)| (name.clone(), text(value))).collect());
        }
        "distributed_args" => {
            info.distributed_args = Some(entries.clone());
            let sizes = entries.iter().filter(|(name, _)| name.ends_with("_size"));
            info.parallelism =
                sizes.filter_map(|(name, size)| Some((name.clone(), unsigned(size)?))).collect();
        }
        "pp_info" => {
            let kind = value["pp_type"].as_str().unwrap_or_default().trim().to_lowercase();
            let micro_batches = unsigned(&value["microbatch_num"]);
            info.schedule = Some(PipelineSchedule { kind, micro_batches });
        }
        "parallel_group_info" => {
            info.groups = entries.iter().map(|(id, entry)| group(id, entry)).collect()
        }
        _ => {}
    }
}

fn group(id: &str, entry: &Value) -> Group {
    let members = entry["global_ranks"].as_array().into_iter().flatten();
    let mut ranks: Vec<u32> = members.filter_map(unsigned).collect();
    ranks.sort_unstable();
    let name = entry["group_name"].as_str().unwrap_or_default().to_owned();
    Group { id: id.to_owned(), hash: group_hash(id), name, ranks }
}

pub fn apply_device_info(json: &Value, info: &mut Info) {
    let device = &json["DeviceInfo"][0];
    let positive = |key: &str| unsigned(&device[key]).filter(|&value| value > 0);
    let chip = &mut info.chip;
    chip.cube_cores = chip.cube_cores.or(positive("ai_core_num"));
    chip.vector_cores = chip.vector_cores.or(positive("aiv_num"));
    chip.megahertz = chip.megahertz.or(positive("aic_frequency").map(f64::from));
    info.device = info.device.or(unsigned(&device["id"]));
    info.host_name = info.host_name.take().or_else(|| Some(json["hostname"].as_str()?.to_owned()));
}
