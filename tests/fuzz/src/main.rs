//! One program for all targets, which `SENDONCE_FUZZ` chooses from. See README.md.

#![no_main]

mod seeds;
mod stored;
mod typed;

use std::sync::LazyLock;

use sendonce_core::Result;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let name = std::env::var("SENDONCE_FUZZ").unwrap_or_default();
    if let Some(folder) = std::env::var_os("SENDONCE_FUZZ_SEED") {
        seeds::write(&name, folder.as_ref());
    }
    match &*name {
        "log" => stored::log,
        "pack" => stored::pack,
        "history" => stored::history,
        "record" => stored::record,
        "rule" => typed::rule,
        "statement" => typed::statement,
        "effect" => typed::effect,
        "request" => typed::request,
        _ => panic!("README.md lists the targets"),
    }
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |bytes: &[u8]| TARGET(bytes));

/// Every refusal has a code, a cause and a next step.
#[track_caller]
fn explained<T>(result: Result<T>) -> Option<T> {
    result
        .inspect_err(|it| assert!([&it.code, &it.message, &it.hint].iter().all(|text| !text.is_empty()), "{it:?}"))
        .ok()
}
