//! A passkey's signature of a statement, checked as WebAuthn §7.2 says.
//!
//! The signature counter is not used: synced passkeys do not count, and the rules refuse a replay.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use ssh_key::public::KeyData;
use ssh_key::{Algorithm, HashAlg, Signature};

use super::passkey::{Bytes, Passkey, read_head};
use super::{Namespace, holds};

const LONGEST_PATH: usize = 16;
const MOST_SIGNED_BYTES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Assertion {
    pub credential: Bytes,
    pub authenticator_data: Bytes,
    pub client_data: Bytes,
    pub signature: Bytes,
    /// Where one touch denies many effects: the hashes that lead from this text's up to the one that was signed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub path: Vec<Bytes>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClientData {
    r#type: String,
    challenge: Bytes,
    origin: String,
    #[serde(default)]
    cross_origin: bool,
    top_origin: Option<String>,
}

impl Assertion {
    /// `hash` is the text's SHA-256. An error says what is wrong with the signature.
    pub(super) fn check(&self, passkey: &Passkey, namespace: Namespace, hash: &[u8]) -> Result<(), &'static str> {
        let (authenticator, client) = (&self.authenticator_data.0, &self.client_data.0);
        let json = client.strip_prefix("\u{feff}".as_bytes()).unwrap_or(client);
        let said = serde_json::from_slice::<ClientData>(json).ok();
        let said =
            said.filter(|it| it.r#type == "webauthn.get" && authenticator.len() + client.len() <= MOST_SIGNED_BYTES);
        let said = said.ok_or("is no WebAuthn assertion")?;
        if Some(said.challenge.0) != self.challenge(namespace, hash) {
            return Err("is not for this statement");
        }
        if said.origin != passkey.origin || said.cross_origin || said.top_origin.is_some() {
            return Err("was made on another site");
        }
        read_head(&passkey.origin, authenticator)?;
        let signed = [authenticator, &Sha256::digest(client)[..]].concat();
        let is_signed = self.signature_for(&passkey.key).is_some_and(|it| holds(&passkey.key, &signed, &it));
        if is_signed && self.credential == passkey.credential { Ok(()) } else { Err("is not that passkey's") }
    }

    /// The namespace, a zero, and the hash. No text starts with a 1, so none can pose as a step of the path.
    fn challenge(&self, namespace: Namespace, hash: &[u8]) -> Option<Vec<u8>> {
        let longest = if namespace == Namespace::Deny { LONGEST_PATH } else { 0 };
        let fits = self.path.len() <= longest && self.path.iter().all(|other| other.0.len() == 32);
        let step = |own: Vec<u8>, Bytes(other): &Bytes| {
            Sha256::new()
                .chain_update([1])
                .chain_update(other.min(&own))
                .chain_update(other.max(&own))
                .finalize()
                .to_vec()
        };
        fits.then(|| [namespace.as_str().as_bytes(), &[0], &self.path.iter().fold(hash.into(), step)].concat())
    }

    fn signature_for(&self, key: &KeyData) -> Option<Signature> {
        let bytes = self.signature.0.as_slice();
        match key.algorithm() {
            Algorithm::Ecdsa { .. } => p256::ecdsa::Signature::from_der(bytes).ok()?.try_into().ok(),
            Algorithm::Rsa { .. } => Signature::new(Algorithm::Rsa { hash: Some(HashAlg::Sha256) }, bytes).ok(),
            other => Signature::new(other, bytes).ok(),
        }
    }
}
