//! What the page can ask. Each is a POST of JSON to `/api/NAME`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use sendonce_core::batch::MOST_MEMBERS;
use sendonce_core::effect::Grant;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::policy::{Approver, Enrolment};
use sendonce_core::signature::{Assertion, Bytes, Proof};
use sendonce_core::statement::Act;
use sendonce_core::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Inbox;
use super::review::Review;
use super::waiting::Row;

/// Less than proxies wait for an answer.
const LONG_POLL: Duration = Duration::from_secs(25);
const LONGEST_REASON: usize = 1000;

#[derive(Deserialize)]
struct SignIn {
    challenge: String,
    assertion: Box<Assertion>,
}

#[derive(Serialize)]
struct SignedIn {
    token: String,
}

#[derive(Serialize)]
struct Invited {
    name: String,
    ledger: RecordId,
}

#[derive(Deserialize)]
struct List {
    /// The answer waits until the list has another revision than this.
    seen: Option<u64>,
    search: String,
    limit: usize,
}

#[derive(Serialize)]
struct Listed<'a> {
    approver: &'a str,
    revision: u64,
    total: usize,
    matching: usize,
    rows: Vec<ListedRow<'a>>,
}

#[derive(Serialize)]
struct ListedRow<'a> {
    #[serde(flatten)]
    row: &'a Row,
    signed_by: Vec<&'a str>,
}

#[derive(Deserialize)]
struct ToReview {
    ids: Vec<EffectId>,
    expires_ms: u64,
}

#[derive(Deserialize)]
struct Approve {
    ids: Vec<EffectId>,
    statement: String,
    assertion: Box<Assertion>,
}

#[derive(Deserialize)]
struct ToDeny {
    ids: Vec<EffectId>,
    reason: String,
}

#[derive(Deserialize)]
struct Deny {
    denials: Vec<Denial>,
    assertion: Assertion,
}

#[derive(Deserialize)]
struct Denial {
    id: EffectId,
    statement: String,
    path: Vec<Bytes>,
}

impl Inbox {
    /// The name of the approver whose token this is.
    pub fn holder(&self, token: &str) -> Result<String> {
        self.sessions.holder(token, &self.ledger.shared()?.policy, self.ledger.now())
    }

    pub async fn call(self: &Arc<Self>, name: String, token: String, body: bytes::Bytes) -> Result<String> {
        if name == "list" {
            self.holder(&token)?;
            let (seen, mut rows) = (read::<List>(&body)?.seen, self.waiting.rows.subscribe());
            drop(tokio::time::timeout(LONG_POLL, rows.wait_for(|rows| Some(rows.revision) != seen)).await);
        }
        let answer = self.apart(move |inbox| inbox.answer(&name, &token, &body)).await;
        self.ledger.durable().await?;
        answer
    }

    fn answer(&self, name: &str, token: &str, body: &[u8]) -> Result<String> {
        let (shared, now) = (self.ledger.shared()?, self.ledger.now());
        let start = |approver| json(SignedIn { token: self.sessions.start(approver, now) });
        match name {
            "challenge" => json(self.sessions.challenge(now)),
            "sign-in" => {
                let SignIn { challenge, assertion } = read(body)?;
                start(self.sessions.answerer(challenge, Proof::Passkey(assertion), &shared.policy, now)?)
            }
            "invitation" => {
                json(Invited { name: shared.policy.invitation(&read(body)?, now)?.name.clone(), ledger: shared.ledger })
            }
            "enrol" => {
                let enrolment = Enrolment { origin: self.address.origin().into(), ..read(body)? };
                let name = shared.policy.invitation(&enrolment.invitation, now)?.name.clone();
                self.ledger.enrol(&enrolment)?;
                start(Approver { name, key: enrolment.passkey()?.to_string() })
            }
            _ => self.answer_approver(&self.holder(token)?, name, token, body),
        }
    }

    fn answer_approver(&self, approver: &str, name: &str, token: &str, body: &[u8]) -> Result<String> {
        match name {
            "list" => self.list(approver, read(body)?),
            "review" => {
                let ToReview { ids, expires_ms } = read(body)?;
                self.all_wait(approver, &ids)?;
                json(Review::of(&self.ledger, &ids, Duration::from_millis(expires_ms))?)
            }
            "approve" => {
                let Approve { ids, statement, assertion } = read(body)?;
                self.all_wait(approver, &ids)?;
                json(self.ledger.grant(&ids, statement.as_bytes(), &Proof::Passkey(assertion))?)
            }
            "denials" => self.denials(approver, read(body)?),
            "deny" => self.deny(read(body)?),
            "sign-out" => {
                self.sessions.end(token);
                json(())
            }
            _ => Err(Error::new("bad_request", "the inbox has no such call", "Load the page again.")),
        }
    }

    fn list(&self, approver: &str, List { search, limit, .. }: List) -> Result<String> {
        let (waiting, shared, now) = (self.waiting.current()?, self.ledger.shared()?, self.ledger.now());
        let (theirs, words) = (waiting.of(approver, &shared.policy).collect::<Vec<_>>(), search.to_lowercase());
        let matching: Vec<_> = theirs.iter().filter(|row| row.has(&words)).collect();
        let is_live = |grant: &&Grant| now < grant.expires && shared.policy.approver_with(&grant.key).is_some();
        let rows = matching.iter().take(limit.min(MOST_MEMBERS)).map(|row| ListedRow {
            row,
            signed_by: row.grants.iter().filter(is_live).map(|grant| grant.approver.as_str()).collect(),
        });
        let (revision, total) = (waiting.revision, theirs.len());
        json(Listed { approver, revision, total, matching: matching.len(), rows: rows.collect() })
    }

    /// An approver is shown nothing outside their limits, not even whether it exists.
    fn all_wait(&self, approver: &str, ids: &[EffectId]) -> Result<()> {
        let (waiting, shared) = (self.waiting.current()?, self.ledger.shared()?);
        let theirs: HashSet<_> = waiting.of(approver, &shared.policy).map(|row| &row.id).collect();
        let hint = "Someone has decided it, or the agent has changed it. Choose again from the list.";
        match ids.iter().find(|id| !theirs.contains(id)) {
            Some(id) => Err(Error::new("not_waiting", format!("{id} no longer waits for you"), hint)),
            None => Ok(()),
        }
    }

    fn denials(&self, approver: &str, ToDeny { ids, reason }: ToDeny) -> Result<String> {
        if ids.len() > MOST_MEMBERS || reason.trim().is_empty() || reason.chars().count() > LONGEST_REASON {
            let message = "a denial is for up to 10,000 effects, with a reason of 1 to 1,000 characters";
            return Err(Error::new("bad_request", message, "Say briefly why."));
        }
        self.all_wait(approver, &ids)?;
        json(ids.iter().map(|id| self.ledger.act_statement(Act::Deny, id, &reason)).collect::<Result<Vec<_>>>()?)
    }

    /// Answers with those that could not be denied. One that has left meanwhile does not save the others.
    fn deny(&self, Deny { denials, assertion }: Deny) -> Result<String> {
        let refusal = |Denial { id, statement, path }| {
            let proof = Proof::Passkey(Assertion { path, ..assertion.clone() }.into());
            self.ledger.act(Act::Deny, &id, statement.as_bytes(), &proof).err().map(|error| error.at(id))
        };
        json(denials.into_iter().filter_map(refusal).collect::<Vec<_>>())
    }
}

fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body).map_err(malformed)
}

fn json(answer: impl Serialize) -> Result<String> {
    serde_json::to_string(&answer).map_err(malformed)
}

fn malformed(why: serde_json::Error) -> Error {
    Error::new("bad_request", format!("the request is malformed: {why}"), "Load the page again.")
}
