//! The rules of sendonce, as pure functions: no I/O, clock or randomness.

pub mod address;
mod error;
pub mod node;
pub mod step;
pub mod template;

pub use error::{Error, Result};
