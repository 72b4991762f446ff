//! An approver's signature over a statement: an SSHSIG, which `ssh-keygen -Y verify` checks too.

use ed25519_dalek::Verifier;
use serde::{Deserialize, Serialize};
use ssh_key::{PublicKey, SshSig};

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
}

impl Namespace {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Grant => "sendonce-grant",
            Self::Deny => "sendonce-deny",
            Self::Erase => "sendonce-erase",
            Self::Finding => "sendonce-finding",
            Self::Policy => "sendonce-policy",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// Armoured, as `ssh-keygen -Y sign` writes it.
    Ssh(String),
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
        let Proof::Ssh(armoured) = &proof;
        let signature = parse(armoured)?;
        let key = key_text(signature.public_key());
        let approver = policy.approver_with(&key).ok_or_else(|| stranger(&key))?.name.clone();
        Ok(Self { approver, key, hash: signature.hash_alg().digest(text), proof })
    }

    pub fn verify(&self, namespace: Namespace, policy: &Policy) -> Result<()> {
        if policy.approver_with(&self.key).is_none_or(|approver| approver.name != self.approver) {
            return Err(stranger(&self.key));
        }
        let Proof::Ssh(armoured) = &self.proof;
        let signature = parse(armoured)?;
        let holds = key_text(signature.public_key()) == self.key
            && SshSig::signed_data_for_prehash(namespace.as_str(), signature.hash_alg(), &self.hash)
                .is_ok_and(|data| signature.public_key().verify(&data, signature.signature()).is_ok());
        if holds {
            return Ok(());
        }
        let hint = format!("Sign the exact text: ssh-keygen -Y sign -n {} -f PRIVATE_KEY FILE", namespace.as_str());
        Err(Error::new("signature_invalid", format!("{}'s signature is not for this statement", self.approver), hint))
    }

    pub fn covers(&self, text: &[u8]) -> bool {
        let Proof::Ssh(armoured) = &self.proof;
        parse(armoured).is_ok_and(|signature| signature.hash_alg().digest(text) == self.hash)
    }
}

/// An OpenSSH public key as the policy keeps it: with no comment.
pub fn key_text(key: &ssh_key::public::KeyData) -> String {
    PublicKey::from(key.clone()).to_openssh().unwrap_or_default()
}

fn parse(armoured: &str) -> Result<SshSig> {
    SshSig::from_pem(armoured.trim()).map_err(|why| {
        let hint = "Give the .sig file that `ssh-keygen -Y sign` wrote.";
        Error::new("bad_signature", format!("that is not an SSH signature: {why}"), hint)
    })
}

pub fn stranger(key: &str) -> Error {
    let name = PublicKey::from_openssh(key)
        .map_or_else(|_| "given".into(), |key| key.fingerprint(Default::default()).to_string());
    let hint = "Use the key of an approver that `sendonce policy show` lists.";
    Error::new("not_an_approver", format!("the key {name} belongs to no approver"), hint)
}
