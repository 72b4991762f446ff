//! One signature for many effects. Its text is kept once, in a note about them all, and each one's grant names that note.

use std::collections::HashMap;

use crate::Result;
use crate::evidence::Rehearsal;
use crate::id::{EffectId, RecordId, Time};
use crate::record::Payload;
use crate::rules::{Shared, require};
use crate::signature::Signed;
use crate::statement::{self, Member, Terms};

/// The kind of the note. Its content is the members, and its attachment is the signed text.
pub const KIND: &str = "batch";
pub const MOST_MEMBERS: usize = 10_000;

/// A batch whose text is known to be the statement of its members.
pub struct Batch {
    text: Vec<u8>,
    /// Hashing a long text once for each member would take quadratic time.
    covered: std::sync::OnceLock<Signed>,
    policy: u32,
    pub expires: Time,
    members: HashMap<RecordId, Member>,
}

impl Batch {
    pub fn new(shared: &Shared, members: Vec<Member>, text: &[u8]) -> Result<Self> {
        let signed = statement::as_signed(text)?;
        let terms = Terms::of(&signed)?;
        statement::compare(&signed, &statement::batch(shared, &members, terms))?;
        let members = members.into_iter().map(|member| (member.record, member)).collect();
        Ok(Self {
            text: text.into(),
            covered: Default::default(),
            policy: shared.version,
            expires: terms.expires,
            members,
        })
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
        if self.covered.get() != Some(signed) {
            require(signed.covers(&self.text), "signature_invalid", "the signature is for another text")?;
            let _ = self.covered.set(signed.clone());
        }
        let listed = self.members.get(&record).is_some_and(|member| member.id == *id && member.rehearsal == *rehearsal);
        require(listed && terms == (self.policy, self.expires), "grant_misplaced", "the grant is for another request")
    }
}
