//! A kernel's tensors, parsed from the vendor's lists.

use crate::model::{Profile, Tensors};

#[derive(Clone, Debug, Default)]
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

    pub fn bytes(&self) -> f64 {
        self.elements() * self.element_bytes()
    }

    /// An unknown type is taken as two bytes wide, the commonest width.
    pub fn element_bytes(&self) -> f64 {
        let width = self.data_type.trim_start_matches(char::is_alphabetic).split('_').next();
        match width.and_then(|bits| bits.parse::<f64>().ok()) {
            Some(bits) if bits <= 128.0 => bits / 8.0,
            _ if self.data_type == "bool" => 1.0,
            _ => 2.0,
        }
    }

    /// The batch size, rows and columns. `FRACTAL_NZ` holds a matrix as columns of tiles.
    pub fn matrices(&self) -> Option<[f64; 3]> {
        match self.dims[..] {
            [ref batch @ .., across, down, height, width] if self.is_fractal() => {
                Some([product(batch), product(&[down, height]), product(&[across, width])])
            }
            [ref batch @ .., rows, columns] => Some([product(batch), rows as f64, columns as f64]),
            _ => None,
        }
    }

    pub fn is_fractal(&self) -> bool {
        self.format.starts_with("FRACTAL_NZ") && self.dims.len() >= 4
    }
}

pub fn total_bytes<'a>(tensors: impl IntoIterator<Item = &'a Tensor>) -> f64 {
    tensors.into_iter().map(Tensor::bytes).sum()
}

pub fn product(dims: &[u64]) -> f64 {
    dims.iter().map(|&dim| dim as f64).product()
}

/// One spelling for each type: `DT_BF16` is `bfloat16`, `FLOAT` is `float32`, `DOUBLE` is `float64`.
pub fn data_type(spelling: &str) -> String {
    let lower = spelling.trim().to_lowercase();
    match lower.trim_start_matches("dt_").trim_start_matches("c10::") {
        "float" | "fp32" => "float32",
        "half" | "fp16" => "float16",
        "bf16" => "bfloat16",
        "double" => "float64",
        "long" | "long int" => "int64",
        "int" => "int32",
        "signed char" => "int8",
        "unsigned char" => "uint8",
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
        // A suffix such as `:1` is the number of groups.
        let format = formats.next().and_then(|it| it.split(':').next()).unwrap_or_default();
        Some(Tensor {
            dims: dims.collect::<Option<_>>()?,
            data_type: data_type(types.next().unwrap_or_default()),
            format: format.trim_start_matches("FORMAT_").to_owned(),
        })
    };
    shapes.split(';').map(tensor).collect()
}
