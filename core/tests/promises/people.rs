//! Approvers with real SSH keys. The ledger's tests and examples use them too.

use sendonce_core::policy::{Approver, Policy};
use sendonce_core::signature::{Namespace, Proof, key_text};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

pub struct Person {
    name: &'static str,
    key: PrivateKey,
}

impl Person {
    /// The key follows from the name, so it protects nothing.
    pub fn named(name: &'static str) -> Self {
        Self { name, key: Ed25519Keypair::from_seed(blake3::hash(name.as_bytes()).as_bytes()).into() }
    }

    pub fn approver(&self) -> Approver {
        Approver { name: self.name.into(), key: key_text(self.key.public_key().key_data()) }
    }

    pub fn sign(&self, namespace: Namespace, text: &str) -> Proof {
        Proof::Ssh(self.armoured(namespace, text))
    }

    pub fn armoured(&self, namespace: Namespace, text: &str) -> String {
        let signature = self.key.sign(namespace.as_str(), HashAlg::Sha512, text.as_bytes()).unwrap();
        signature.to_pem(LineEnding::LF).unwrap()
    }

    /// Writes to `/allowed` need nobody, and all others on the origin need this person.
    pub fn policy(&self, origin: &str) -> Policy {
        Policy {
            origins: vec![origin.to_owned().try_into().unwrap()],
            rules: vec![format!("allow http:POST:{origin}/allowed").try_into().unwrap()],
            approvers: vec![self.approver()],
            ..Policy::default()
        }
    }
}
