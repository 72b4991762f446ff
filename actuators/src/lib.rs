//! What touches the world. Nothing here can write without a `Dispatch` from the ledger.

pub mod browser;
pub mod gate;
pub mod live;
pub mod secrets;
pub mod upstream;
pub mod web;
