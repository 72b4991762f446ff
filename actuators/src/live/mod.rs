//! Writes that are caught as they happen, and held as effects while their client waits.
//!
//! Such a write cannot be made again from its steps, so what is sent is the very request that was caught. A [`Page`]
//! catches those of a live page, a [`Relay`] those of any other client, and [`Holds`] is the actuator for both.

mod act;
mod catch;
mod holds;
mod keep;
mod page;
mod relay;
mod staged;

pub use self::act::{Act, Acted, Done, Ended};
pub use self::holds::Holds;
pub use self::page::Page;
pub use self::relay::Relay;
