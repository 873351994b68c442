//! What `flamegraph` and `fusion-trace` share: RecSDK's `config.toml`, and reading text by lines.

pub mod config;
pub mod lines;
