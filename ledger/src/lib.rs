//! The log, its index, and the engine that leases each write once.
//!
//! [`Ledger::run`] is the lifecycle. It takes a [`Claim`] on the effect, and an [`Actuator`] gets a [`Dispatch`] from the
//! claim's [`Attempt`] only once the lease is on disk.

mod append;
mod approve;
mod attempt;
mod backup;
mod claim;
mod engine;
mod equal;
mod erase;
mod export;
mod fold;
mod folder;
mod index;
mod keys;
mod ledger;
mod list;
mod log;
mod sealed;
mod store;
mod topic;
mod view;

pub use attempt::{Attempt, Dispatch, cancelled};
pub use backup::{Backup, Restored, is_backup};
pub use claim::{Claim, Ending, unknown};
pub use engine::{Actuator, Job, Reading, Rehearsed, Submission};
pub use export::Checked;
pub use folder::{is_in_postgres, is_ledger, random};
pub use ledger::{Clock, Ledger, Machine};
pub use list::Listing;
pub use store::file::Disk;
pub use store::postgres::Address;
pub use topic::Note;
pub use view::{Answer, EffectView, Settlement};
