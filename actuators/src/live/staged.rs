//! The preparing writes that a held write rests on, such as a wizard's earlier pages.
//!
//! Its own request may say no more than "confirm", so a grant holds only with the same preparation.

use std::sync::Arc;

use sendonce_core::Result;
use sendonce_core::request::{Difference, Request};
use sendonce_ledger::{Attempt, Ending};

use crate::web::Filter;

pub(super) struct Staged {
    filter: Arc<Filter>,
    /// Those that had passed since the last send, when the write was caught.
    pub requests: Vec<Request>,
}

impl Staged {
    pub fn so_far(filter: &Arc<Filter>) -> Self {
        Self { filter: filter.clone(), requests: filter.stages().passed.clone() }
    }

    /// Whether they are the signed ones, and no other has passed since.
    pub fn check(&self, attempt: &Attempt) -> Result<()> {
        let (signed, passed) = (&attempt.rehearsal().stages, self.filter.stages().passed.clone());
        if *signed == self.requests && passed.iter().all(|request| signed.contains(request)) {
            return Ok(());
        }
        let list = |all: &[Request]| format!("[{}]", all.iter().map(Request::to_string).collect::<Vec<_>>().join(", "));
        let changed = signed.iter().zip(&passed).find_map(|(was, now)| was.difference(now, &[]));
        let listed = || Difference { what: "the preparing writes".into(), was: list(signed), now: list(&passed) };
        Err(changed.unwrap_or_else(listed).into())
    }

    /// A send uses them up.
    pub fn end(&self, ending: Ending) -> Ending {
        if ending.outcome.follows_a_lease() {
            self.filter.stages().passed.retain(|request| !self.requests.contains(request));
        }
        ending
    }
}
