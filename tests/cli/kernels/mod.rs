//! The `kernels` subcommand, and the advisor's judgement of kernels.
