//! The log, its index, and the engine that leases each write once.

/// Permission to perform one write. It exists only once its lease is on disk.
#[derive(Debug)]
pub struct Dispatch(());
