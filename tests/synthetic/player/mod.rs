//! Plays a whole job of several ranks, with or without a fix, to learn what the fix truly gains.
//!
//! A [`Workload`] describes the job. Its [`Program`] lists what each rank does, with the noise
//! already drawn, so that a [`Fix`] changes nothing else. Playing a program gives a [`Timeline`],
//! which has the step time and writes the capture.

mod capture;
mod fix;
mod machine;
mod program;
mod random;
mod server;
mod workload;

#[allow(unused_imports, reason = "the unit tests play no whole jobs")]
pub use self::{
    fix::Fix,
    machine::Timeline,
    program::{Program, line, name},
    random::Random,
    server::{Graphs, Hindrance, Round, Server, traffic},
    workload::{Ending, Exchange, Fault, FaultKind, Workload},
};
