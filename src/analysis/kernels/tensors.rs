//! A kernel's tensors, parsed from the vendor's lists.

use crate::model::{Profile, Tensors};

pub struct Tensor {
    /// Empty for a scalar or an unused input. Padding of the device format is included.
    pub dims: Vec<u64>,
    /// As [`data_type`] spells it.
    pub data_type: String,
    /// Without any `FORMAT_` prefix.
    pub format: String,
}

impl Tensor {
    pub fn elements(&self) -> f64 {
        if self.dims.is_empty() { 0.0 } else { product(&self.dims) }
    }

    /// An unknown type is taken as two bytes wide, the commonest width.
    pub fn bytes(&self) -> f64 {
        let bits = match self.data_type.as_str() {
            "bool" => 8.0,
            "hifloat8" => 8.0,
            name => name
                .trim_start_matches(char::is_alphabetic)
                .split('_')
                .next()
                .and_then(|bits| bits.parse().ok())
                .unwrap_or(16.0),
        };
        self.elements() * bits / 8.0
    }

    pub fn is_fractal(&self) -> bool {
        self.format == "FRACTAL_NZ" && self.dims.len() >= 4
    }
}

pub fn product(dims: &[u64]) -> f64 {
    dims.iter().map(|&dim| dim as f64).product()
}

/// One spelling for each type: `DT_BF16` is `bfloat16`, `FLOAT` is `float32`, `DOUBLE` is `float64`.
pub fn data_type(spelling: &str) -> String {
    let lower = spelling.trim().to_lowercase();
    match lower.strip_prefix("dt_").unwrap_or(&lower) {
        "float" | "fp32" => "float32",
        "half" | "fp16" => "float16",
        "bf16" => "bfloat16",
        "double" => "float64",
        name => name,
    }
    .to_owned()
}

/// `None` if the shapes are absent, malformed or not known until run time.
pub fn tensors(profile: &Profile, lists: Tensors) -> Option<Vec<Tensor>> {
    let shapes = Some(profile.text(lists.shapes)).filter(|shapes| !shapes.is_empty())?;
    let (mut types, mut formats) =
        (profile.text(lists.types).split(';'), profile.text(lists.formats).split(';'));
    let tensor = |shape: &str| {
        let dims = shape
            .split(',')
            .map(str::trim)
            .filter(|dim| !dim.is_empty())
            .map(|dim| dim.parse().ok());
        Some(Tensor {
            dims: dims.collect::<Option<_>>()?,
            data_type: data_type(types.next().unwrap_or_default()),
            format: formats.next().unwrap_or_default().trim_start_matches("FORMAT_").to_owned(),
        })
    };
    shapes.split(';').map(tensor).collect()
}
