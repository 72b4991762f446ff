//! How a passkey becomes an approver's key: approvers sign an invitation, and the invitation's key signs the passkey.

use std::fmt;

use ed25519_dalek::{Signature, VerifyingKey};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Approver, Policy};
use crate::id::{RecordId, Time};
use crate::signature::{Bytes, Passkey};
use crate::{Error, Result, text};

/// Lets one passkey be enrolled under this name.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    pub name: String,
    /// An Ed25519 public key. Only the invitation's link holds the private half.
    pub key: Bytes,
    pub until: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrolment {
    /// The invitation's key.
    pub invitation: Bytes,
    pub origin: String,
    /// The new credential, with its public key.
    pub authenticator_data: Bytes,
    /// The invitation key's signature of [`Self::text`].
    pub signature: Bytes,
}

impl Enrolment {
    pub fn text(&self, ledger: RecordId) -> String {
        let Self { origin, authenticator_data, .. } = self;
        format!("sendonce enrolment, version 1\nLedger: {ledger}\nOrigin: {origin}\nPasskey: {authenticator_data}\n")
    }

    pub fn passkey(&self) -> Result<Passkey> {
        Passkey::created(&self.origin, &self.authenticator_data.0).map_err(unfit)
    }

    fn is_signed(&self, ledger: RecordId) -> bool {
        let (key, signature) =
            (VerifyingKey::try_from(&self.invitation.0[..]), Signature::from_slice(&self.signature.0));
        key.and_then(|key| key.verify_strict(self.text(ledger).as_bytes(), &signature?)).is_ok()
    }
}

impl Policy {
    /// The invitation with this key, if it can still be used.
    pub fn invitation(&self, key: &Bytes, at: Time) -> Result<&Invitation> {
        let hint = "Ask an approver for a new link: sendonce approver invite NAME --key PRIVATE_KEY";
        match self.invitations.iter().find(|invitation| invitation.key == *key) {
            Some(invitation) if at < invitation.until => Ok(invitation),
            Some(Invitation { until, .. }) => {
                Err(Error::new("invitation_expired", format!("the invitation expired at {until}"), hint))
            }
            None => Err(Error::new("not_invited", "the invitation was used or withdrawn, or was never signed", hint)),
        }
    }

    /// The policy with the passkey in place of its invitation.
    pub(crate) fn after(&self, enrolment: &Enrolment, ledger: RecordId, at: Time) -> Result<Self> {
        let name = self.invitation(&enrolment.invitation, at)?.name.clone();
        if !enrolment.is_signed(ledger) {
            let message = "the invitation's key did not sign this passkey";
            return Err(Error::new("signature_invalid", message, "Open the whole link, as it was printed."));
        }
        let passkey = enrolment.passkey()?;
        if self.passkey(&passkey.credential).is_some() {
            return Err(unfit("is enrolled already"));
        }
        let mut next = self.clone();
        next.invitations.retain(|invitation| invitation.key != enrolment.invitation);
        next.approvers.push(Approver { name, key: passkey.to_string() });
        Ok(next)
    }

    pub fn passkey(&self, credential: &Bytes) -> Option<&Approver> {
        self.approvers.iter().find(|it| Passkey::parse(&it.key).is_some_and(|it| it.credential == *credential))
    }

    /// Whether this is an approver, or invited to be one. Limits can so be in place before the first key is.
    pub(super) fn knows(&self, name: &str) -> bool {
        self.approvers.iter().any(|it| it.name == name) || self.invitations.iter().any(|it| it.name == name)
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "for {} to enrol one passkey until {}, with key {}", text::word(&self.name), self.until, self.key)
    }
}

fn unfit(why: &str) -> Error {
    Error::new("bad_passkey", format!("the passkey {why}"), "Open the link again, and make the passkey elsewhere.")
}
