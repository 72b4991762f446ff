//! The host's key, and changing it.

use std::fs;
use std::path::Path;

use ed25519_dalek::{Signer, SigningKey};
use sendonce_core::id::HostKey;
use sendonce_core::record::{Event, Subject};
use sendonce_core::rules::Shared;
use sendonce_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::append::Draft;
use crate::folder::{open_private, put, random, rename};
use crate::ledger::Ledger;
use crate::log::{damaged, disk_error};
use crate::sealed::{seal, unseal};

pub const KEY: &str = "host.key";
/// The key that a rotation is about to record, or has recorded and not yet put in place.
const NEXT: &str = "host.key.next";

#[derive(Clone, Serialize, Deserialize)]
pub struct Keys {
    #[serde(with = "serde_bytes")]
    seed: [u8; 32],
    /// It outlasts rotations, so that a request still equals the ones before them.
    #[serde(with = "serde_bytes")]
    pub fingerprints: [u8; 32],
}

impl Keys {
    pub fn first(seed: [u8; 32]) -> Self {
        Self { seed, fingerprints: blake3::derive_key("sendonce fingerprint", &seed) }
    }

    /// Any key that this ledger has had will do for all but signing.
    pub fn of(dir: &Path, shared: &Shared) -> Result<Self> {
        let is_known = |keys: &Self| keys.public() == shared.host || shared.retired.contains(&keys.public());
        let hint =
            "Put the right one back: it is in every copy of this folder, and `restore` takes it out of a backup.";
        let wrong = || Error { hint: hint.into(), ..damaged(format!("{KEY} is missing, or is not this ledger's key")) };
        Self::read(dir, KEY).filter(is_known).ok_or_else(wrong)
    }

    /// A ledger's first key is its bare seed.
    fn read(dir: &Path, name: &str) -> Option<Self> {
        let bytes = fs::read(dir.join(name)).ok()?;
        bytes[..].try_into().ok().map(Self::first).or_else(|| unseal(&bytes))
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        put(dir, KEY, &seal(self))
    }

    pub fn signing(&self) -> SigningKey {
        SigningKey::from_bytes(&self.seed)
    }

    pub fn public(&self) -> HostKey {
        HostKey(self.signing().verifying_key().to_bytes())
    }
}

impl Ledger {
    /// The key that signs for this state. It is read each time, as another process may have rotated it.
    pub(crate) fn keys(&self, shared: &Shared) -> Result<Keys> {
        // In this order, a rename between the two reads cannot hide it.
        let found =
            [NEXT, KEY].iter().filter_map(|name| Keys::read(self.dir(), name)).find(|it| it.public() == shared.host);
        found.ok_or_else(|| {
            let hint = format!("Copy {KEY} from the host that rotated it. If that was this one, try again.");
            Error::new("key_retired", format!("this folder's {KEY} is not the ledger's present key"), hint)
        })
    }

    /// Whether this folder has the key that packs and backups take.
    pub fn can_sign(&self) -> Result<()> {
        self.keys(&*self.shared()?).map(drop)
    }

    /// Makes a new key, records it under the old one's signature, and destroys the old one.
    pub fn rotate_key(&self) -> Result<HostKey> {
        let turn = open_private(&self.dir().join("host.key.lock"))?;
        turn.lock().map_err(disk_error)?;
        let old = self.keys(&*self.shared()?)?;
        // After a rotation that was cut short, the present key is in the file that is about to be overwritten.
        self.sync()?;
        old.write(self.dir())?;
        let next = Keys { seed: random(), fingerprints: old.fingerprints };
        put(self.dir(), NEXT, &seal(&next))?;
        let host = next.public();
        self.append(&Subject::Ledger, |shared| {
            Ok(Draft::bare(Event::Rotated {
                host,
                signature: old.signing().sign(&shared.handover(host)).to_bytes().into(),
            }))
        })?;
        self.sync()?;
        rename(self.dir(), NEXT, KEY).map(|()| host)
    }
}
