//! The model behind the kernels. Expected values come from a constructed transformer, which notes
//! what each of its kernels is for, and from the tables and the sources of real captures.

mod outputs;
mod real;
mod structure;
mod transformer;
mod unfused;

use serde_json::Value;

fn model(report: &Value) -> &Value {
    &report["profiles"][0]["model"]
}
