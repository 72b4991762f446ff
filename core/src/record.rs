//! Records, and the payloads that hold their content.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::id::{EffectId, Fingerprint, HostKey, PayloadId, RecordId, Time};
use crate::outcome::Outcome;
use crate::policy::{Decision, Draw, Enrolment, Policy};
use crate::signature::Signed;
use crate::{Result, cbor};

pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub at: Time,
    pub subject: Subject,
    /// The subject's previous record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prev: Option<RecordId>,
    pub event: Event,
    /// The event's content, then any attachments.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub payloads: Vec<PayloadId>,
}

/// What a chain of records is about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Ledger,
    Effect(EffectId),
    /// A named head, moved by compare-and-swap.
    Topic(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Founded {
        format: u32,
        host: HostKey,
        policy: Policy,
    },
    PolicyChanged {
        policy: Policy,
        signed: Vec<Signed>,
    },
    /// Turns an invitation into one more key of the invited approver.
    Enrolled(Enrolment),
    /// The host's next key. The key before it signs [`crate::rules::Shared::handover`].
    Rotated {
        host: HostKey,
        #[serde(with = "serde_bytes")]
        signature: Vec<u8>,
    },
    /// The log before this record came from a backup of that time. It puts the policy on [`crate::policy::Hold`].
    Restored {
        backup: Time,
    },
    /// Content: a `Spec`, then its files.
    Prepared {
        by: String,
    },
    /// Content: a `Rehearsal`, then screenshots.
    Rehearsed {
        policy: u32,
        decision: Decision,
        fingerprint: Fingerprint,
        follow_ups: u8,
        /// How many approvers must sign, where any must.
        needs: u8,
    },
    /// Content: the signed text.
    Granted {
        rehearsal: RecordId,
        policy: u32,
        expires: Time,
        signed: Signed,
        /// The note that holds the text, where that is a batch's. The record then has no content.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        batch: Option<RecordId>,
    },
    /// Content: the signed text.
    Denied {
        signed: Signed,
    },
    /// Content: the `Request` that is about to leave.
    Leased {
        policy: u32,
        process: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        draw: Option<Draw>,
    },
    /// The lease of a follow-up, taken `after` that status came back. Content: its `Request`.
    FollowedUp {
        policy: u32,
        number: u8,
        after: u16,
    },
    /// A send of many steps, as on the desktop, is about to take this one.
    Reached {
        step: u32,
    },
    /// Content: a `Report`, then screenshots.
    Finished {
        outcome: Outcome,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        code: Option<String>,
    },
    /// The effect was open in a backup, so it may have been sent since. Its outcome is unknown. Content: a `Report`.
    Lost,
    /// The effect's `check` has since found that it happened. Content: a `Report` of the reading, then screenshots.
    Settled,
    /// An approver's word on an outcome that nobody could observe. Content: the signed text.
    Attested {
        happened: bool,
        signed: Signed,
    },
    /// The content of the effect's earlier records, and of notes about it, is destroyed. Content: the signed text.
    Erased {
        signed: Signed,
    },
    Sealed,
    /// A topic's new head. `kind` says how to read the content.
    Noted {
        kind: String,
        /// The effects whose content it holds.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        about: Vec<EffectId>,
    },
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ledger => f.write_str("the ledger"),
            Self::Effect(id) => write!(f, "effect {id}"),
            Self::Topic(name) => write!(f, "topic {name}"),
        }
    }
}

/// A record beside its one valid encoding and the id of that.
#[derive(Clone, Debug)]
pub struct Stored {
    pub id: RecordId,
    pub record: Record,
    pub bytes: Vec<u8>,
}

impl Stored {
    pub fn new(record: Record) -> Self {
        let bytes = cbor::encode_deterministic(&record);
        Self { id: record_id(&bytes), record, bytes }
    }

    pub fn decode(bytes: Vec<u8>) -> Result<Self> {
        Ok(Self { id: record_id(&bytes), record: cbor::decode_deterministic(&bytes)?, bytes })
    }
}

pub fn record_id(bytes: &[u8]) -> RecordId {
    RecordId(blake3::Hasher::new().update(b"sendonce record\0").update(bytes).finalize().into())
}

pub const SALT: usize = 16;

/// A salt and then content. The salt keeps a record's digest from confirming a guess once the content is erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Payload(#[serde(with = "serde_bytes")] Vec<u8>);

impl Payload {
    pub fn new(salt: [u8; SALT], content: &[u8]) -> Self {
        Self([&salt, content].concat())
    }

    pub fn id(&self) -> PayloadId {
        PayloadId(blake3::Hasher::new().update(b"sendonce payload\0").update(&self.0).finalize().into())
    }

    pub fn content(&self) -> &[u8] {
        self.0.get(SALT..).unwrap_or_default()
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        cbor::decode(self.content())
    }
}

impl Record {
    /// Whether these are exactly the payloads that the record names.
    pub fn names(&self, payloads: &[Payload]) -> bool {
        payloads.iter().map(Payload::id).eq(self.payloads.iter().copied())
    }
}
