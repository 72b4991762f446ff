//! The ways in to a long-running host.

pub mod batch;
pub mod lines;
pub mod mcp;
pub mod remote;
pub mod resident;
pub mod route;
pub mod rpc;
pub mod socket;
pub mod stdio;
pub mod uploads;
pub mod wire;
