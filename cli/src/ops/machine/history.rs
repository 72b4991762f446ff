//! What a checkpoint's record says: the code that led to that state from an earlier one.

use std::collections::BTreeMap;

use sendonce_core::id::RecordId;
use sendonce_core::spec::Files;
use serde::Serialize;

const MOST_BYTES: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct History {
    /// The checkpoint or revision that it starts from. With none, the machine was empty.
    since: Option<RecordId>,
    runs: Vec<Run>,
    /// How many runs there was no room for.
    left_out: u64,
    #[serde(skip)]
    bytes: usize,
}

#[derive(Serialize)]
struct Run {
    code: String,
    /// The BLAKE3 of each file that came with it.
    files: BTreeMap<String, String>,
    failed: bool,
}

impl History {
    pub fn since(since: Option<RecordId>) -> Self {
        Self { since, ..Self::default() }
    }

    pub fn add(&mut self, code: &str, files: &Files, failed: bool) {
        let bytes = code.len() + files.keys().map(|name| name.len() + 64).sum::<usize>() + 32;
        if self.bytes + bytes > MOST_BYTES {
            self.left_out += 1;
            return;
        }
        self.bytes += bytes;
        let files = files.iter().map(|(name, bytes)| (name.clone(), blake3::hash(bytes).to_string())).collect();
        self.runs.push(Run { code: code.into(), files, failed });
    }
}
