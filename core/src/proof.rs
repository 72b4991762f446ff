//! The order of records: an RFC 6962 Merkle tree over their ids, signed as a C2SP checkpoint.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::id::{HostKey, RecordId, TreeHash};
use crate::rules::Shared;
pub use crate::trust::Trust;

/// On one checkpoint. C2SP asks a verifier to take at least 16.
const MOST_SIGNATURES: usize = 100;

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

fn origin(ledger: RecordId) -> String {
    format!("sendonce/{ledger}")
}

fn key_id(ledger: RecordId, host: HostKey) -> Vec<u8> {
    Sha256::new().chain_update(origin(ledger)).chain_update(b"\n\x01").chain_update(host.0).finalize()[..4].into()
}

/// A host's key as C2SP writes it.
pub(crate) fn verifier_key(ledger: RecordId, host: HostKey) -> String {
    let key = STANDARD.encode([&[1][..], &host.0].concat());
    format!("{}+{}+{key}", origin(ledger), hex::encode(key_id(ledger, host)))
}

fn checkpoint_body(shared: &Shared, tree: &Range) -> String {
    let root = tree.root().map(|root| STANDARD.encode(root.0)).unwrap_or_default();
    format!("{}\n{}\n{root}\n", origin(shared.ledger), tree.end())
}

pub fn checkpoint(shared: &Shared, tree: &Range, key: &SigningKey) -> String {
    let body = checkpoint_body(shared, tree);
    let signature = [key_id(shared.ledger, shared.host), key.sign(body.as_bytes()).to_bytes().into()].concat();
    format!("{body}\n\u{2014} {} {}\n", origin(shared.ledger), STANDARD.encode(signature))
}

/// Whether the note is the host's checkpoint of exactly this tree. Signatures by other keys, as a witness's, are ignored.
pub fn checkpoint_holds(shared: &Shared, tree: &Range, note: &str) -> bool {
    let (body, origin, key_id) =
        (checkpoint_body(shared, tree), origin(shared.ledger), key_id(shared.ledger, shared.host));
    let lines = note.strip_prefix(&body).and_then(|rest| rest.strip_prefix('\n')?.strip_suffix('\n'));
    let signature = |line| {
        let (name, signature) = str::strip_prefix(line, "\u{2014} ")?.split_once(' ')?;
        Some((name, STANDARD.decode(signature).ok().filter(|_| !name.contains(char::is_control))?))
    };
    let all: Option<Vec<_>> = lines.unwrap_or_default().split('\n').take(MOST_SIGNATURES + 1).map(signature).collect();
    let Some(all) = all.filter(|all| all.len() <= MOST_SIGNATURES) else { return false };
    let mut own =
        all.iter().filter(|(name, _)| *name == origin).filter_map(|(_, it)| it.strip_prefix(&*key_id)).peekable();
    own.peek().is_some() && own.all(|signature| signed_by(shared.host, body.as_bytes(), signature))
}

pub fn signed_by(host: HostKey, message: &[u8], signature: &[u8]) -> bool {
    let verify = || VerifyingKey::from_bytes(&host.0)?.verify_strict(message, &Signature::from_slice(signature)?);
    verify().is_ok()
}
