//! The order of records: an RFC 6962 Merkle tree over their ids, signed as a C2SP checkpoint.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::id::{HostKey, RecordId, TreeHash};
use crate::policy::Approver;
use crate::rules::Shared;

/// A whole subtree of 2^`height` records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Subtree {
    pub height: u8,
    pub hash: TreeHash,
}

impl Subtree {
    pub fn leaf(id: RecordId) -> Self {
        Self { height: 0, hash: TreeHash(Sha256::new().chain_update([0]).chain_update(id.0).finalize().into()) }
    }
}

fn parent(left: TreeHash, right: TreeHash) -> TreeHash {
    TreeHash(Sha256::new().chain_update([1]).chain_update(left.0).chain_update(right.0).finalize().into())
}

/// A run of records, kept as the fewest whole subtrees that cover it.
#[derive(Clone, Debug, Default)]
pub struct Range {
    end: u64,
    subtrees: Vec<Subtree>,
}

impl Range {
    pub fn starting_at(index: u64) -> Self {
        Self { end: index, subtrees: Vec::new() }
    }

    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn subtrees(&self) -> &[Subtree] {
        &self.subtrees
    }

    /// Fails if a subtree of that height cannot start here.
    #[must_use]
    pub fn push(&mut self, mut subtree: Subtree) -> bool {
        let size = 1u64.checked_shl(subtree.height.into()).filter(|size| self.end.is_multiple_of(*size));
        // Gaps must not be able to fill the tree, since a record after them would then be in none.
        let leaves_room = |end: &u64| subtree.height == 0 || *end <= 1 << 63;
        let Some(end) = size.and_then(|size| self.end.checked_add(size)).filter(leaves_room) else { return false };
        self.end = end;
        while let Some(left) = self.subtrees.pop_if(|left| left.height == subtree.height && end >> left.height & 1 == 0)
        {
            subtree = Subtree { height: left.height + 1, hash: parent(left.hash, subtree.hash) };
        }
        self.subtrees.push(subtree);
        true
    }

    pub fn push_record(&mut self, id: RecordId) {
        let fits = self.push(Subtree::leaf(id));
        debug_assert!(fits);
    }

    /// The tree's root, for a range that starts at the first record.
    pub fn root(&self) -> Option<TreeHash> {
        self.subtrees.iter().rev().map(|subtree| subtree.hash).reduce(|right, left| parent(left, right))
    }
}

fn origin(shared: &Shared) -> String {
    format!("sendonce/{}", shared.ledger)
}

fn key_id(shared: &Shared) -> Vec<u8> {
    Sha256::new().chain_update(origin(shared)).chain_update(b"\n\x01").chain_update(shared.host.0).finalize()[..4]
        .into()
}

fn checkpoint_body(shared: &Shared, tree: &Range) -> String {
    let root = tree.root().map(|root| STANDARD.encode(root.0)).unwrap_or_default();
    format!("{}\n{}\n{root}\n", origin(shared), tree.end())
}

pub fn checkpoint(shared: &Shared, tree: &Range, key: &SigningKey) -> String {
    let body = checkpoint_body(shared, tree);
    let signature = [key_id(shared), key.sign(body.as_bytes()).to_bytes().into()].concat();
    format!("{body}\n\u{2014} {} {}\n", origin(shared), STANDARD.encode(signature))
}

/// Whether the note is the host's checkpoint of exactly this tree.
pub fn checkpoint_holds(shared: &Shared, tree: &Range, note: &str) -> bool {
    let body = checkpoint_body(shared, tree);
    let line = note.strip_prefix(&format!("{body}\n\u{2014} {} ", origin(shared))).and_then(|it| it.strip_suffix('\n'));
    let signature = line.and_then(|line| STANDARD.decode(line).ok()).unwrap_or_default();
    signature.strip_prefix(&*key_id(shared)).is_some_and(|signature| signed_by(shared.host, body.as_bytes(), signature))
}

pub fn signed_by(host: HostKey, message: &[u8], signature: &[u8]) -> bool {
    let verify = || VerifyingKey::from_bytes(&host.0)?.verify_strict(message, &Signature::from_slice(signature)?);
    verify().is_ok()
}

/// A host's public identity. An auditor gets it apart from any pack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Trust {
    /// The id of the first record, which covers the two below.
    pub ledger: RecordId,
    /// The host's key, as a C2SP verifier key.
    pub key: String,
    /// The first approvers, from whom every later one's authority comes.
    pub approvers: Vec<Approver>,
}

impl Trust {
    /// `first` is the state after the ledger's first record.
    pub fn of(first: &Shared) -> Self {
        let key = STANDARD.encode([&[1][..], &first.host.0].concat());
        let key = format!("{}+{}+{key}", origin(first), hex::encode(key_id(first)));
        Self { ledger: first.ledger, key, approvers: first.policy.approvers.clone() }
    }

    pub fn parse(file: &[u8]) -> crate::Result<Self> {
        let hint = "Get the file that `sendonce trust --out FILE` writes on the host.";
        let refuse = |why| crate::Error::new("bad_trust", format!("not a trust file: {why}"), hint);
        serde_json::from_str(&crate::text::decode(file).map_err(|_| refuse("it is not text".into()))?)
            .map_err(|why| refuse(why.to_string()))
    }
}
