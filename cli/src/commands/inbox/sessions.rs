//! Who is signed in. A session lets its holder read; each decision takes a signature of its own.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use sendonce_core::id::Time;
use sendonce_core::policy::{Approver, Policy};
use sendonce_core::signature::{Bytes, Namespace, Proof, Signed};
use sendonce_core::{Error, Result};
use sendonce_ledger::random;

/// The longest that WebAuthn recommends for a ceremony. A browser may wait that long for its user.
const TO_ANSWER: Duration = Duration::from_secs(600);
const SESSION: Duration = Duration::from_secs(12 * 3600);
const MOST_FOR_A_KEY: usize = 20;

pub struct Sessions {
    /// Challenges carry a keyed hash, so that strangers who ask for many take up no room.
    secret: [u8; 32],
    /// Oldest first.
    open: Mutex<VecDeque<Session>>,
    /// The challenges that were answered, until they would have expired.
    answered: Mutex<Vec<(String, Time)>>,
}

struct Session {
    /// Of the token. These compare in constant time.
    hash: blake3::Hash,
    approver: Approver,
    until: Time,
}

impl Sessions {
    pub fn new() -> Self {
        Self { secret: random(), open: Mutex::default(), answered: Mutex::default() }
    }

    pub fn challenge(&self, now: Time) -> String {
        let terms = format!("{} {}", (now + TO_ANSWER).0, Bytes(random::<16>().into()));
        format!("{terms} {}", blake3::keyed_hash(&self.secret, terms.as_bytes()))
    }

    /// The approver who signed one of this inbox's challenges, if nobody has answered it before.
    pub fn answerer(&self, challenge: String, proof: Proof, policy: &Policy, now: Time) -> Result<Approver> {
        let stale = || Error::new("sign_in_expired", "this sign-in is too old, or was used", "Try again.");
        let until = self.expiry(&challenge).filter(|until| now < *until).ok_or_else(stale)?;
        let signed = Signed::new(challenge.as_bytes(), proof, policy)?;
        signed.verify(Namespace::SignIn, policy)?;
        let mut answered = self.answered.lock();
        answered.retain(|(_, until)| now < *until);
        if answered.iter().any(|(used, _)| *used == challenge) {
            return Err(stale());
        }
        answered.push((challenge, until));
        Ok(Approver { name: signed.approver, key: signed.key })
    }

    fn expiry(&self, challenge: &str) -> Option<Time> {
        let (terms, hash) = challenge.rsplit_once(' ')?;
        let is_ours = blake3::keyed_hash(&self.secret, terms.as_bytes()) == blake3::Hash::from_hex(hash).ok()?;
        terms.split_once(' ').filter(|_| is_ours)?.0.parse().ok().map(Time)
    }

    /// Returns the session's token.
    pub fn start(&self, approver: Approver, now: Time) -> String {
        let (token, mut open) = (Bytes(random::<32>().into()).to_string(), self.open.lock());
        open.retain(|session| now < session.until);
        let is_theirs = |session: &Session| session.approver == approver;
        if open.iter().filter(|session| is_theirs(session)).count() >= MOST_FOR_A_KEY
            && let Some(oldest) = open.iter().position(is_theirs)
        {
            open.remove(oldest);
        }
        open.push_back(Session { hash: blake3::hash(token.as_bytes()), approver, until: now + SESSION });
        token
    }

    /// The name of the token's holder. A session ends with the key that opened it.
    pub fn holder(&self, token: &str, policy: &Policy, now: Time) -> Result<String> {
        let (hash, open) = (blake3::hash(token.as_bytes()), self.open.lock());
        let live = open.iter().find(|it| it.hash == hash && now < it.until && policy.approvers.contains(&it.approver));
        live.map(|session| session.approver.name.clone())
            .ok_or_else(|| Error::new("signed_out", "you are not signed in", "Sign in with your passkey."))
    }

    pub fn end(&self, token: &str) {
        let hash = blake3::hash(token.as_bytes());
        self.open.lock().retain(|session| session.hash != hash);
    }
}
