//! The log, its index, and the engine that leases each write once.
//!
//! [`Ledger::run`] is the lifecycle. It takes a [`Claim`] on the effect, and an [`Actuator`] gets a [`Dispatch`] from the
//! claim's [`Attempt`] only once the lease is on disk.

mod approve;
mod claim;
mod engine;
mod equal;
mod erase;
mod export;
mod fold;
mod folder;
mod index;
mod ledger;
mod log;
mod topic;
mod view;

pub use claim::{Attempt, Claim, Dispatch, Ending, cancelled, unknown};
pub use engine::{Actuator, Job, Reading, Rehearsed, Submission};
pub use export::Checked;
pub use folder::{is_ledger, random};
pub use ledger::{Clock, Ledger, Machine};
pub use log::Disk;
pub use topic::Note;
pub use view::{Answer, EffectView, Listing, Settlement};
