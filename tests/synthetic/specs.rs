//! What a constructed job can run on its device.

#[derive(Clone)]
pub struct Kernel {
    pub name: String,
    pub op_type: String,
    pub core: &'static str,
    pub time: f64,
    pub inputs: String,
    pub outputs: String,
    pub data_type: &'static str,
    pub format: &'static str,
    pub blocks: u32,
    pub state: &'static str,
    pub stream: u32,
    /// Ratios by pipe, such as `aic_mac`. The others are zero.
    pub pipes: Vec<(&'static str, f64)>,
    /// Its task id in a captured graph. The thousands number the graph.
    pub graph_task: Option<usize>,
}

impl Kernel {
    pub const COMPUTE_STREAM: u32 = 2;

    /// A vector kernel that keeps its pipe busy.
    pub fn vector(op_type: &str, time: f64) -> Self {
        Self {
            name: format!("aclnn{op_type}_{op_type}"),
            op_type: op_type.to_owned(),
            core: "AI_VECTOR_CORE",
            time,
            inputs: "4096,4096".into(),
            outputs: "4096,4096".into(),
            data_type: "FLOAT16",
            format: "ND",
            blocks: 48,
            state: "static",
            stream: Self::COMPUTE_STREAM,
            pipes: vec![("aiv_vec", 0.9), ("aiv_mte2", 0.3)],
            graph_task: None,
        }
    }

    /// A cube kernel that keeps its multiplier busy. Its shapes are those of a square matrix product.
    pub fn cube(op_type: &str, time: f64) -> Self {
        let kernel = Self { core: "AI_CORE", blocks: 24, ..Self::vector(op_type, time) };
        kernel
            .shapes("4096,4096;4096,4096", "4096,4096")
            .pipes(&[("aic_mac", 0.92), ("aic_mte2", 0.6)])
    }

    pub fn shapes(self, inputs: &str, outputs: &str) -> Self {
        Self { inputs: inputs.to_owned(), outputs: outputs.to_owned(), ..self }
    }

    pub fn pipes(self, pipes: &[(&'static str, f64)]) -> Self {
        Self { pipes: pipes.to_vec(), ..self }
    }
}

#[derive(Clone)]
pub struct Collective {
    pub kind: &'static str,
    /// The number in its group's id.
    pub group: u32,
    /// It waits this long for `peer`, then moves `bytes` in `transfer`.
    pub wait: f64,
    pub peer: u32,
    pub transfer: f64,
    pub bytes: u64,
    pub transport: &'static str,
    pub overlapped: bool,
}

impl Collective {
    /// At 20 GB/s, with no wait.
    pub fn all_reduce(bytes: u64) -> Self {
        Self {
            kind: "allReduce",
            group: 0,
            wait: 0.0,
            peer: 1,
            transfer: bytes as f64 / 20e3,
            bytes,
            transport: "SDMA",
            overlapped: false,
        }
    }
}
