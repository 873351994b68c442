//! The names by which the parts of a model are known.

use serde::Serialize;

use crate::base::text::Phrase;

#[derive(Default)]
pub struct ModelPatterns {
    /// Modules and ranges that are one layer.
    pub layers: Vec<String>,
    /// The first rule that matches is used.
    pub parts: Vec<PartRule>,
}

pub struct PartRule {
    pub part: ModelPart,
    /// Kernels that only this part runs. Those around them get their part by their place.
    pub kernels: Vec<String>,
    /// Classes of modules, and ranges, without their numbers.
    pub modules: Vec<String>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    schemars::JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum ModelPart {
    Embedding,
    Attention,
    Mlp,
    Experts,
    Norms,
    /// The output layer, and in inference the sampling after it.
    Head,
    Loss,
    /// With the clipping and zeroing of gradients.
    Optimizer,
    /// What fits nowhere.
    #[default]
    Other,
}

impl ModelPart {
    pub fn label(self) -> Phrase {
        match self {
            Self::Embedding => Phrase("embedding", "embedding"),
            Self::Attention => Phrase("attention", "attention"),
            Self::Mlp => Phrase("MLP", "MLP"),
            Self::Experts => Phrase("experts", "专家"),
            Self::Norms => Phrase("norms", "归一化"),
            Self::Head => Phrase("head", "输出层"),
            Self::Loss => Phrase("loss", "loss"),
            Self::Optimizer => Phrase("optimizer", "优化器"),
            Self::Other => Phrase("other", "其他"),
        }
    }

    pub fn is_of_layers(self) -> bool {
        matches!(self, Self::Attention | Self::Mlp | Self::Experts | Self::Norms)
    }
}
