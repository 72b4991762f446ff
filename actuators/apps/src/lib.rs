//! Resident apps and wrapped MCP servers.
//!
//! A [`Version`] is an app as it was added. The [`Fleet`] runs those that the ledger lists, each in a jail, and is the
//! actuator for calls to them.

mod bus;
mod call;
mod cell;
mod code;
mod errands;
mod fleet;
mod folders;
mod governor;
mod hooks;
mod install;
mod log;
mod manifest;
mod mcp;
mod names;
mod network;
mod process;
mod program;
mod registry;
mod siblings;
mod trial;

pub use call::{Ask, Asked};
pub use code::stamp;
pub use fleet::Fleet;
pub use governor::EVALUATE;
pub use mcp::Server;
pub use registry::{Change, Proposal};
pub use sendonce_core::app::{Runtime, Version};
pub use trial::{Finding, test};
