//! The trust file: a host's public identity, which an auditor gets apart from any pack.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::id::{HostKey, RecordId, Time};
use crate::policy::Approver;
use crate::proof::verifier_key;
use crate::rules::Shared;
use crate::{Error, Result, text};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trust {
    /// The id of the first record, which covers `key` and `approvers`.
    pub ledger: RecordId,
    /// The host's first key, as a C2SP verifier key.
    pub key: String,
    /// The first approvers, from whom every later one's authority comes.
    pub approvers: Vec<Approver>,
    /// The host's later keys, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rotations: Vec<Rotation>,
}

/// A new key, and how far the one before it may vouch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rotation {
    pub key: String,
    /// How many records came before the rotation's own.
    pub records: u64,
    /// The latest time in any record up to the rotation's own.
    pub at: Time,
}

impl Trust {
    /// `first` is the state after the ledger's first record.
    pub fn of(first: &Shared) -> Self {
        let (key, approvers) = (verifier_key(first.ledger, first.host), first.policy.approvers.clone());
        Self { ledger: first.ledger, key, approvers, rotations: Vec::new() }
    }

    pub fn rotate(&mut self, host: HostKey, records: u64, at: Time) {
        self.rotations.push(Rotation { key: verifier_key(self.ledger, host), records, at });
    }

    pub fn parse(file: &[u8]) -> Result<Self> {
        let hint = "Get the file that `sendonce trust --out FILE` writes on the host.";
        let refuse = |why| Error::new("bad_trust", format!("not a trust file: {why}"), hint);
        serde_json::from_str(&text::decode(file).map_err(|_| refuse("it is not text".into()))?)
            .map_err(|why| refuse(why.to_string()))
    }

    pub(crate) fn has_the_founder_of(&self, other: &Self) -> bool {
        (self.ledger, &self.key, &self.approvers) == (other.ledger, &other.key, &other.approvers)
    }

    /// The rotation that retired the key of a pack, if this file knows one.
    ///
    /// `last` is the pack's final state, `records` its tree's size, and `latest` the latest time in its records.
    pub(crate) fn retirement(&self, last: &Shared, records: u64, latest: Time) -> Result<Option<&Rotation>> {
        let refuse = |message: String| {
            let hint =
                "Do not rely on this pack: the old key may be stolen. Ask the host for a fresh pack and trust file.";
            Err(Error::new("key_retired", message, hint))
        };
        let later_keys = last.retired.iter().chain([&last.host]).skip(1);
        if later_keys.zip(&self.rotations).any(|(key, known)| verifier_key(self.ledger, *key) != known.key) {
            return refuse("a retired key hands over to another key than the trust file names".into());
        }
        match self.rotations.get(last.retired.len()) {
            Some(retired) if records > retired.records || latest > retired.at => {
                refuse(format!("the pack's key was retired at {}, and the pack has records past that", retired.at))
            }
            retired => Ok(retired),
        }
    }
}
