//! The rules of sendonce, as pure functions: no I/O, clock or randomness.
//!
//! [`record`] says what is stored, [`rules`] what may follow what, and [`verify`] runs those rules over a [`pack`].

pub mod address;
pub mod app;
pub mod batch;
pub mod capability;
pub mod capture;
pub mod cbor;
pub mod content;
pub mod document;
pub mod effect;
mod error;
pub mod evidence;
pub mod expect;
pub mod graphql;
pub mod id;
pub mod node;
pub mod outcome;
pub mod pack;
pub mod policy;
pub mod proof;
pub mod record;
pub mod request;
pub mod rules;
pub mod signature;
pub mod spec;
pub mod statement;
pub mod step;
pub mod template;
pub mod text;
pub mod totp;
pub mod trust;
pub mod vary;
pub mod verify;
pub mod world;

pub use error::{Error, Result};
