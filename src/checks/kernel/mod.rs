//! The checks on how well a rank's kernels run, in order of precedence. Each `pub mod` line
//! registers one.

pub mod aicpu;
pub mod frequency;
pub mod layout_conversion;
pub mod cube_unused;
pub mod scalar_bound;
pub mod block_dim;
pub mod roofline;
pub mod op_bound;
pub mod aicore_cube;
pub mod aicore_fa;
pub mod aicore_vector;
pub mod dominant_kernel;
pub mod kernel_benchmark;

mod judged;

use super::prelude;
