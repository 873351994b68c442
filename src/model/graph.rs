//! The compiled graph, where the capture has a dump of it.

#[derive(Clone, Debug, Default)]
pub struct GraphNode {
    pub graph: String,
    pub name: String,
    pub op_type: String,
    /// Names of the nodes that produce its inputs.
    pub producers: Vec<String>,
    pub inputs: Vec<GraphTensor>,
    pub outputs: Vec<GraphTensor>,
}

#[derive(Clone, Debug, Default)]
pub struct GraphTensor {
    pub shape: Vec<String>,
    pub data_type: String,
    pub layout: String,
}
