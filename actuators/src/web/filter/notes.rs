//! What a filter has seen: for the record, and to say why a step failed.

use sendonce_core::capability::Capability;
use sendonce_core::evidence::{Fate, Passage};
use sendonce_core::policy::Rule;
use sendonce_core::{Error, text};
use url::Url;

use super::Filter;

/// A page that floods the gate cannot grow a record past this.
const MOST_NOTED: usize = 100;

#[derive(Default)]
pub(super) struct Notes {
    passages: Vec<Passage>,
    /// Why the latest write was refused.
    pub refusal: Option<Error>,
    /// The latest page that the gate answered with an error of its own, and why.
    pub dead_end: Option<(Url, Error)>,
    /// What a page last asked for and did not get, oldest first.
    failed_reads: Vec<Url>,
    /// The rule that last let a POST or the like through.
    pub passed: Option<Rule>,
}

/// Whether a status says nothing about what was asked for. A 404 is an answer like any other.
pub fn tells_nothing(status: u16) -> bool {
    matches!(status, 401 | 403 | 407 | 408 | 421 | 429 | 500..)
}

impl Notes {
    /// `status` is `None` where no answer came.
    pub fn read(&mut self, url: Url, status: Option<u16>) {
        self.failed_reads.retain(|failed| *failed != url);
        if status.is_none_or(tells_nothing) {
            if self.failed_reads.len() == MOST_NOTED {
                // The first may be the page itself, and the last the page that follows it.
                self.failed_reads.remove(MOST_NOTED / 2);
            }
            self.failed_reads.push(url);
        }
    }
}

impl Filter {
    pub(crate) fn note(&self, capability: &Capability, fate: Fate, detail: &str) {
        let capability = self.means.secrets.redact(&capability.to_string());
        let passage = Passage { capability: text::clip(&capability).into(), fate, detail: detail.into() };
        let passages = &mut self.notes.lock().passages;
        if (passages.len() < MOST_NOTED && !passages.contains(&passage)) || fate == Fate::FollowUp {
            passages.push(passage);
        }
    }

    /// The capability of the latest write that was stopped for this reason.
    pub fn last_stopped(&self, why: &str) -> Option<String> {
        let passages = &self.notes.lock().passages;
        passages.iter().rfind(|passage| passage.detail == why).map(|passage| passage.capability.clone())
    }

    pub fn take_passages(&self) -> Vec<Passage> {
        std::mem::take(&mut self.notes.lock().passages)
    }

    pub(crate) fn take_passed(&self) -> Option<Rule> {
        self.notes.lock().passed.take()
    }

    pub(crate) fn take_refusal(&self) -> Option<Error> {
        self.notes.lock().refusal.take()
    }

    pub(crate) fn take_failed_reads(&self) -> Vec<Url> {
        std::mem::take(&mut self.notes.lock().failed_reads)
    }

    /// Why the page at this address is the gate's own error page, if it is.
    pub(crate) fn dead_end(&self, page: &str) -> Option<Error> {
        self.notes.lock().dead_end.as_ref().filter(|(url, _)| self.is_at(url, page)).map(|(_, error)| error.clone())
    }

    /// Whether the page at this address is an error page, the gate's or the server's.
    pub(crate) fn has_failed(&self, page: &str) -> bool {
        self.dead_end(page).is_some() || self.notes.lock().failed_reads.iter().any(|url| self.is_at(url, page))
    }

    /// A page's address comes with its fragment, and with its secrets hidden.
    fn is_at(&self, url: &Url, page: &str) -> bool {
        page.split('#').next() == Some(&self.means.secrets.redact(url.as_str()))
    }
}
