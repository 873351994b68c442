//! What a kernel does, and how well.

mod roofline;
mod tensors;

pub use roofline::{Roofs, Work, Workload};
pub use tensors::{Tensor, data_type, tensors};
