//! The report as one page that needs nothing else.

use std::collections::BTreeMap;
use std::io::{self, Write};

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sendonce_core::id::RecordId;
use sendonce_core::text;
use sendonce_core::verify::Verification;
use sha2::{Digest, Sha256};

use super::story::Told;

const SCRIPT: &str = include_str!("../../../templates/report/report.js");
/// These are in the document from the start. The rest wait as text, which costs a browser little, until a filter asks for them.
const FIRST: usize = 200;

#[derive(Template)]
#[template(path = "report/report.html")]
struct Page<'a> {
    verification: &'a Verification,
    totals: BTreeMap<String, usize>,
    exceptions: usize,
    first: &'a [Told<'a>],
    rest: &'a [Told<'a>],
    batches: BTreeMap<RecordId, &'a str>,
    script_hash: String,
}

#[derive(Template)]
#[template(path = "report/effect.html")]
struct Effect<'a> {
    told: &'a Told<'a>,
}

pub fn write(verification: &Verification, effects: &[Told], mut out: &mut dyn Write) -> io::Result<()> {
    let mut totals = BTreeMap::new();
    effects.iter().for_each(|told| *totals.entry(told.effect.standing()).or_default() += 1);
    let (first, rest) = effects.split_at(effects.len().min(FIRST));
    let page = Page {
        verification,
        totals,
        exceptions: effects.iter().filter(|told| told.is_exception()).count(),
        first,
        rest,
        batches: effects.iter().filter_map(|told| told.story.batch.as_ref()).map(|(id, text)| (*id, &**text)).collect(),
        script_hash: STANDARD.encode(Sha256::digest(SCRIPT)),
    };
    page.write_into(&mut out)
}

fn effect<'a>(told: &'a Told<'a>) -> Effect<'a> {
    Effect { told }
}

fn base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}
