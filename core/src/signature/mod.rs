//! An approver's signature over a statement: an SSHSIG, which `ssh-keygen -Y verify` checks too, or a passkey's.

mod assertion;
mod passkey;

use std::cell::RefCell;

use ed25519_dalek::Verifier;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use ssh_key::public::KeyData;
use ssh_key::{Algorithm, PublicKey, Signature, SshSig};

pub use self::assertion::Assertion;
pub use self::passkey::{Bytes, Passkey};
use crate::policy::Policy;
use crate::{Error, Result};

/// What a signature is for. One made for one purpose is worthless for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Namespace {
    Grant,
    Deny,
    Policy,
    Erase,
    Finding,
    /// Opens the inbox, and is never recorded.
    SignIn,
}

impl Namespace {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Grant => "sendonce-grant",
            Self::Deny => "sendonce-deny",
            Self::Erase => "sendonce-erase",
            Self::Finding => "sendonce-finding",
            Self::Policy => "sendonce-policy",
            Self::SignIn => "sendonce-sign-in",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// Armoured, as `ssh-keygen -Y sign` writes it.
    Ssh(String),
    /// A WebAuthn assertion.
    Passkey(Box<Assertion>),
}

impl Proof {
    /// Reads a signature file, which `ssh-keygen` or the inbox made.
    pub fn from_file(text: String) -> Self {
        serde_json::from_str(&text).unwrap_or(Self::Ssh(text))
    }

    fn digest(&self, text: &[u8]) -> Result<Vec<u8>> {
        Ok(match self {
            Self::Ssh(armoured) => parse(armoured)?.hash_alg().digest(text),
            Self::Passkey(_) => Sha256::digest(text).to_vec(),
        })
    }
}

/// A signature with the hash that it signs, so that it can be checked after the text is erased.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signed {
    pub approver: String,
    pub key: String,
    #[serde(with = "serde_bytes")]
    pub hash: Vec<u8>,
    pub proof: Proof,
}

impl Signed {
    /// Attributes a signature of `text` to one of the policy's approvers. The rules check it.
    pub fn new(text: &[u8], proof: Proof, policy: &Policy) -> Result<Self> {
        let key = match &proof {
            Proof::Ssh(armoured) => key_text(parse(armoured)?.public_key()),
            Proof::Passkey(assertion) => policy.passkey(&assertion.credential).ok_or_else(not_enrolled)?.key.clone(),
        };
        let approver = policy.approver_with(&key).ok_or_else(|| stranger(&key))?.name.clone();
        Ok(Self { approver, key, hash: proof.digest(text)?, proof })
    }

    pub fn verify(&self, namespace: Namespace, policy: &Policy) -> Result<()> {
        if policy.approver_with(&self.key).is_none_or(|approver| approver.name != self.approver) {
            return Err(stranger(&self.key));
        }
        let invalid = |why: &str, hint: &str| {
            Error::new("signature_invalid", format!("{}'s signature {why}", self.approver), hint)
        };
        match &self.proof {
            Proof::Ssh(armoured) if self.ssh_holds(&parse(armoured)?, namespace) => Ok(()),
            Proof::Ssh(_) => Err(invalid(
                "is not for this statement",
                &format!("Sign the exact text: ssh-keygen -Y sign -n {} -f PRIVATE_KEY FILE", namespace.as_str()),
            )),
            Proof::Passkey(assertion) => {
                let passkey = Passkey::parse(&self.key).ok_or_else(not_enrolled)?;
                let checked = assertion.check(&passkey, namespace, &self.hash);
                checked.map_err(|why| invalid(why, "Sign it again in the inbox where the passkey was enrolled."))
            }
        }
    }

    fn ssh_holds(&self, signature: &SshSig, namespace: Namespace) -> bool {
        // As PROTOCOL.sshsig and `ssh-keygen -Y verify` have it: the namespace is named too, and RSA is never with SHA-1.
        signature.namespace() == namespace.as_str()
            && signature.algorithm() != (Algorithm::Rsa { hash: None })
            && key_text(signature.public_key()) == self.key
            && SshSig::signed_data_for_prehash(namespace.as_str(), signature.hash_alg(), &self.hash)
                .is_ok_and(|data| holds(signature.public_key(), &data, signature.signature()))
    }

    pub fn covers(&self, text: &[u8]) -> bool {
        self.proof.digest(text).is_ok_and(|hash| hash == self.hash)
    }
}

/// The thousands of records of a batch carry one signature, so the last that held is not computed again.
fn holds(key: &KeyData, data: &[u8], signature: &Signature) -> bool {
    thread_local!(static LAST: RefCell<Option<(KeyData, Vec<u8>, Signature)>> = const { RefCell::new(None) });
    let asked = Some((key.clone(), data.to_vec(), signature.clone()));
    let holds = LAST.with_borrow(|last| *last == asked) || key.verify(data, signature).is_ok();
    if holds {
        LAST.set(asked);
    }
    holds
}

/// An OpenSSH public key as the policy keeps it: with no comment.
pub fn key_text(key: &KeyData) -> String {
    PublicKey::from(key.clone()).to_openssh().unwrap_or_default()
}

fn parse(armoured: &str) -> Result<SshSig> {
    SshSig::from_pem(armoured.trim()).map_err(|why| {
        let hint = "Give the .sig file that `ssh-keygen -Y sign` wrote.";
        Error::new("bad_signature", format!("that is not an SSH signature: {why}"), hint)
    })
}

fn not_enrolled() -> Error {
    let hint = "Choose another passkey, or ask an approver for an invitation.";
    Error::new("not_an_approver", "this passkey belongs to no approver", hint)
}

pub fn stranger(key: &str) -> Error {
    let name = PublicKey::from_openssh(key)
        .map_or_else(|_| "given".into(), |key| key.fingerprint(Default::default()).to_string());
    let hint = "Use the key of an approver that `sendonce policy show` lists.";
    Error::new("not_an_approver", format!("the key {name} belongs to no approver"), hint)
}
