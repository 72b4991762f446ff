//! A surface's latest observations.

use std::collections::VecDeque;
use std::sync::Arc;

use sendonce_core::node::Observation;
use sendonce_core::{Error, Result};

const REMEMBERED: usize = 4;

#[derive(Default)]
pub struct Seen {
    /// With their digests, oldest first.
    recent: VecDeque<(String, Arc<Observation>)>,
    acted_since: bool,
}

impl Seen {
    pub fn add(&mut self, digest: String, observation: Arc<Observation>) {
        self.recent.retain(|(known, _)| *known != digest);
        self.recent.push_back((digest, observation));
        if self.recent.len() > REMEMBERED {
            self.recent.pop_front();
        }
        self.acted_since = false;
    }

    pub fn outdate(&mut self) {
        self.acted_since = true;
    }

    pub fn latest(&self) -> Option<(String, Arc<Observation>)> {
        self.recent.back().cloned()
    }

    /// The latest, unless an act has come after it.
    pub fn standing(&self) -> Option<(String, Arc<Observation>)> {
        self.latest().filter(|_| !self.acted_since)
    }

    pub fn recall(&self, digest: &str) -> Result<Arc<Observation>> {
        self.recent.iter().find(|(own, _)| own == digest).map(|(_, seen)| seen.clone()).ok_or_else(|| {
            let message = format!("`since` is not the digest of one of the last {REMEMBERED} outlines");
            Error::new("unknown_observation", message, "Observe without it.")
        })
    }
}
