//! What a kernel does, and how well.
//!
//! [`KernelShapes`] groups a profile's kernels by name and shapes. For each group it counts the
//! useful [`Work`], holds that against the chip's [`Peak`], and gives the one [`Judgement`] that
//! the checks and the `kernels` subcommand share.

mod benchmark;
mod counters;
mod cures;
mod function_name;
mod judgement;
mod measured;
mod operators;
mod peak;
mod pipes;
mod products;
mod reasons;
mod shapes;
mod tensors;
mod work;

pub use benchmark::{before_replays, harness, is_benchmark};
pub use function_name::function_name;
pub use judgement::{Fault, Judgement, KernelLimit, Lack, Thresholds};
pub use measured::{Board, Measured};
pub use peak::{Basis, Figure, Peak, Roof};
pub use pipes::{Pipe, PipeColumns, Pipes};
pub use products::fused_matmul;
pub use shapes::{KernelShape, KernelShapes, warm_up_calls};
pub use tensors::{data_type, tensors};
pub use work::Workload;
