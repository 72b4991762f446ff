//! The rules, the verifier and the parsers, with no disk or clock.

mod apps;
mod authority;
mod book;
mod crowds;
mod documents;
mod encoding;
mod erasure;
mod histories;
mod hosts;
mod noise;
mod packs;
mod people;
mod policy;
mod requests;
mod standards;
mod statements;
mod tree;

use proptest::test_runner::{Config, RngSeed};
use sendonce_core::capture::{Author, capture};
use sendonce_core::request::Request;

const ORIGIN: &str = "https://shop.example";

/// The same cases on every run. `SENDONCE_SEEDS` asks for more of them.
fn seeded(cases: u32) -> Config {
    let cases = std::env::var("SENDONCE_SEEDS").map_or(cases, |seeds| seeds.parse().unwrap());
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn request(method: &str, url: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Request {
    let headers = headers.iter().map(|(name, value)| (*name, value.as_bytes()));
    capture(method, &url.parse().unwrap(), headers, body.as_ref(), Author::Client)
}

fn code<T>(result: sendonce_core::Result<T>) -> String {
    result.map_or_else(|error| error.code, |_| "ok".into())
}
