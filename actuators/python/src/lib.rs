//! A persistent CPython with exact checkpoints, and the jail that it runs in.

mod descriptor;
mod interpreter;
pub mod jail;

pub use interpreter::Interpreter;
