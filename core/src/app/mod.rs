//! Resident apps, as the ledger knows them: what each was given, and who had to sign for that.

mod change;
mod version;

pub use self::change::{Entry, Registry, TOPIC, code_topic};
pub use self::version::{Export, Folder, Runtime, Version, digest};
