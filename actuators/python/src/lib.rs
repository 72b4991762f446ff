//! A persistent CPython with exact checkpoints, and the jail that it runs in.

mod channel;
mod descriptor;
mod interpreter;
pub mod jail;
mod process;

pub use interpreter::Interpreter;
pub use process::{Bounds, Process, Ran, Saved};
