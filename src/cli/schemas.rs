//! Every result that is printed as JSON, with the file that holds its schema.

use super::{integration, simulator};
use crate::commands::advisor::manual::CheckDoc;
use crate::commands::simulator::collect::DryRun;
use crate::commands::{self, advisor, cluster, compare, export, flamegraph, fusion_trace, record};
use crate::output::json::HasSchema;

macro_rules! schemas {
    ($($file:literal: $result:ty,)*) => {
        $(impl HasSchema for $result {})*

        #[test]
        fn the_schema_files_are_current() {
            $(tests::assert_current::<$result>($file);)*
        }
    };
}

schemas! {
    "advisor": advisor::report::Report,
    "schemas/advisor-brief": advisor::report::Brief,
    "schemas/advisor-list": Vec<CheckDoc>,
    "schemas/advisor-explain": CheckDoc,
    "schemas/auto-completion": integration::CompletionScript,
    "schemas/cluster": cluster::Report,
    "schemas/compare": compare::Comparison,
    "schemas/demo": commands::demo::Written,
    "schemas/digest": crate::digest::WorkerReport,
    "schemas/export": export::Report,
    "schemas/flamegraph": flamegraph::Report,
    "schemas/fusion-trace": fusion_trace::Report,
    "schemas/inspect": commands::inspect::Inventory,
    "schemas/kernels": commands::kernels::Report,
    "schemas/man": integration::ManualPages,
    "schemas/query": commands::query::Answer,
    "schemas/record": record::Report,
    "schemas/record-live": record::Update,
    "schemas/simulator-dry-run": DryRun,
    "schemas/simulator-export": commands::simulator::export::Exported,
    "schemas/simulator-report": commands::simulator::report::Report,
    "schemas/simulator-symbols": simulator::Symbols,
    "schemas/what-if": commands::what_if::Answer,
}

#[cfg(test)]
mod tests {
    use schemars::generate::SchemaSettings;
    use schemars::transform::RecursiveTransform;
    use schemars::{JsonSchema, Schema};
    use serde_json::Value;

    use crate::base::testing::assert_generated;

    fn adjust(schema: &mut Schema) {
        // Later releases may add fields.
        if schema.get("additionalProperties") == Some(&Value::Bool(false)) {
            schema.remove("additionalProperties");
        }
        // Doc comments are wrapped, and say `None` for what JSON calls null.
        if let Some(Value::String(text)) = schema.get_mut("description") {
            *text = text.replace('\n', " ").replace("`None`", "`null`");
        }
    }

    pub fn assert_current<T: JsonSchema>(file: &str) {
        let settings = SchemaSettings::draft2020_12().for_serialize();
        let generator = settings.with_transform(RecursiveTransform(adjust)).into_generator();
        let mut schema = generator.into_root_schema_for::<T>();
        let title = format!("msprof-analyze: {}", file.trim_start_matches("schemas/"));
        let note = "Later releases may add fields, and values to a list of choices.";
        schema.insert("title".into(), title.into());
        schema.insert("$comment".into(), note.into());
        let text = serde_json::to_string_pretty(&schema).unwrap() + "\n";
        assert_generated(&format!("docs/{file}.schema.json"), text.as_bytes());
    }
}
