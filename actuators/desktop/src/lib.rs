//! Accessibility and input on the desktop.
//!
//! A [`Desk`] only reads. A [`Plan`] is what the policy and the approver see of some steps, and a [`Run`] performs it,
//! acting only once it holds the ledger's `Dispatch`. Every call blocks.

mod backend;
mod desk;
mod find;
mod keys;
#[cfg(target_os = "linux")]
mod linux;
mod listing;
#[cfg(any(target_os = "macos", target_os = "windows"))]
mod native;
mod packs;
mod plan;
mod procedure;
mod run;
mod sqlite;
mod tree;

pub use desk::Desk;
#[cfg(target_os = "linux")]
pub use linux::record::record;
pub use listing::{Found, Limits, Listed, Query};
pub use packs::{catalogue, find_procedure};
pub use plan::{Plan, pin};
pub use procedure::Procedure;
pub use run::{Done, Lease, Memory, Redact, Run, Terms};
pub use tree::Tree;

#[cfg(target_os = "linux")]
pub use sendonce_ledger::Dispatch;

/// The ledger is built for Linux only, so elsewhere nothing can make one.
#[cfg(not(target_os = "linux"))]
pub enum Dispatch {}
