//! One signature for many effects. Its text is kept once, in a note about them all, and each one's grant names that note.

use sha2::{Digest, Sha256, Sha512};

use crate::evidence::Rehearsal;
use crate::id::{EffectId, RecordId, Time};
use crate::record::Payload;
use crate::rules::{Shared, require};
use crate::signature::{Proof, Signed};
use crate::statement::{self, Member, Terms};
use crate::{Result, cbor};

/// The kind of the note. Its content is the members, and its attachment is the signed text.
pub const KIND: &str = "batch";
pub const MOST_MEMBERS: usize = 10_000;

/// A batch whose text is known to be the statement of its members. An audit keeps them all, so it is only digests.
pub struct Batch {
    sha256: [u8; 32],
    sha512: [u8; 64],
    policy: u32,
    pub expires: Time,
    /// Sorted.
    members: Vec<[u8; 32]>,
}

fn digest(id: &EffectId, record: RecordId, rehearsal: &Rehearsal) -> [u8; 32] {
    blake3::hash(&cbor::encode(&(id, record, rehearsal))).into()
}

impl Batch {
    pub fn new(shared: &Shared, members: Vec<Member>, text: &[u8]) -> Result<Self> {
        let signed = statement::as_signed(text)?;
        let terms = Terms::of(&signed)?;
        statement::compare(&signed, &statement::batch(shared, &members, terms))?;
        let mut members: Vec<_> = members.iter().map(|it| digest(&it.id, it.record, &it.rehearsal)).collect();
        members.sort_unstable();
        let (sha256, sha512) = (Sha256::digest(text).into(), Sha512::digest(text).into());
        Ok(Self { sha256, sha512, policy: shared.version, expires: terms.expires, members })
    }

    pub fn from_note(shared: &Shared, payloads: &[Payload]) -> Result<Self> {
        require(payloads.len() == 2, "no_content", "the batch lacks its members or its text")?;
        Self::new(shared, payloads[0].decode()?, payloads[1].content())
    }

    /// Whether the signature is of this batch, and the batch holds this very rehearsal.
    pub fn grants(
        &self,
        id: &EffectId,
        record: RecordId,
        rehearsal: &Rehearsal,
        terms: (u32, Time),
        signed: &Signed,
    ) -> Result<()> {
        // The rules have checked that an SSH signature's hash has the length of the algorithm that it names.
        let covers =
            signed.hash == self.sha256 || (signed.hash == self.sha512 && matches!(signed.proof, Proof::Ssh(_)));
        require(covers, "signature_invalid", "the signature is for another text")?;
        let listed = self.members.binary_search(&digest(id, record, rehearsal)).is_ok();
        require(listed && terms == (self.policy, self.expires), "grant_misplaced", "the grant is for another request")
    }
}
