//! The report as one page that needs nothing else.

use std::collections::BTreeMap;
use std::io::{self, Write};

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sendonce_core::text;
use sendonce_core::verify::Verification;
use sha2::{Digest, Sha256};

use super::story::{Stories, Told, effects_of, is_exception};

const SCRIPT: &str = include_str!("../../../templates/report/report.js");
/// These are in the document from the start. The rest wait as text, which costs a browser little, until a filter asks for them.
const FIRST: usize = 200;

#[derive(Template)]
#[template(path = "report/report.html")]
struct Page<'a> {
    verification: &'a Verification,
    totals: BTreeMap<String, usize>,
    exceptions: usize,
    all: usize,
    stories: &'a Stories,
    script_hash: String,
}

#[derive(Template)]
#[template(path = "report/effect.html")]
struct Effect {
    told: Told,
}

pub fn write(verification: &Verification, stories: &Stories, mut out: &mut dyn Write) -> io::Result<()> {
    let (mut totals, mut exceptions) = (BTreeMap::new(), 0);
    for effect in effects_of(verification) {
        *totals.entry(effect.standing()).or_default() += 1;
        exceptions += usize::from(is_exception(&effect));
    }
    let (all, script_hash) = (totals.values().sum(), STANDARD.encode(Sha256::digest(SCRIPT)));
    Page { verification, totals, exceptions, all, stories, script_hash }.write_into(&mut out)
}

impl Page<'_> {
    fn first(&self) -> impl Iterator<Item = Effect> {
        self.stories.told(self.verification).take(FIRST).map(|told| Effect { told })
    }

    fn rest(&self) -> impl Iterator<Item = Effect> {
        self.stories.told(self.verification).skip(FIRST).map(|told| Effect { told })
    }
}

impl Effect {
    fn is_exception(&self) -> bool {
        is_exception(&self.told.effect)
    }
}

fn base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}
