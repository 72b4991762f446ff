//! A passkey's public half, as an authenticator reports it and as the policy keeps it.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ciborium::Value;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};
use ssh_key::public::{EcdsaPublicKey, Ed25519PublicKey, KeyData, RsaPublicKey};
use ssh_key::{Mpint, PublicKey};
use url::Url;

use super::key_text;

const PRESENT: u8 = 1;
const VERIFIED: u8 = 1 << 2;
const MAY_BE_BACKED_UP: u8 = 1 << 3;
const BACKED_UP: u8 = 1 << 4;
const HAS_CREDENTIAL: u8 = 1 << 6;

/// Base64url without padding in JSON, as WebAuthn writes it, and bytes in CBOR.
#[derive(Clone, Debug, PartialEq, Eq, schemars::JsonSchema)]
#[schemars(inline, with = "String")]
pub struct Bytes(pub Vec<u8>);

#[derive(Clone, Debug)]
pub struct Passkey {
    /// The inbox's. Its host is the relying party's id.
    pub origin: String,
    pub credential: Bytes,
    pub(super) key: KeyData,
}

impl Passkey {
    /// Reads the authenticator data of a new credential (WebAuthn §6.5.1).
    pub fn created(origin: &str, data: &[u8]) -> Result<Self, &'static str> {
        let (flags, rest) = read_head(origin, data)?;
        let read = || {
            // Before the credential's length stands the authenticator's model.
            let (length, rest) = rest.get(16..).filter(|_| flags & HAS_CREDENTIAL != 0)?.split_first_chunk()?;
            let (credential, key) = rest.split_at_checked(u16::from_be_bytes(*length).into())?;
            (1..=1023).contains(&credential.len()).then_some((Bytes(credential.into()), key))
        };
        let (credential, key) = read().ok_or("holds no credential")?;
        let key = from_cose(key).ok_or("is none of ES256, Ed25519 and RS256")?;
        Ok(Self { origin: origin.into(), credential, key })
    }

    /// `None` for an approver's key of another kind.
    pub fn parse(text: &str) -> Option<Self> {
        let (origin, rest) = text.strip_prefix("passkey ")?.split_once(' ')?;
        let (credential, key) = rest.split_once(' ')?;
        let key = PublicKey::from_openssh(key).ok()?.key_data().clone();
        Some(Self { origin: origin.into(), credential: credential.parse().ok()?, key })
    }
}

impl fmt::Display for Passkey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "passkey {} {} {}", self.origin, self.credential, key_text(&self.key))
    }
}

/// Checks what all authenticator data starts with (WebAuthn §6.1). Gives its flags, and what follows its counter.
pub(super) fn read_head<'a>(origin: &str, data: &'a [u8]) -> Result<(u8, &'a [u8]), &'static str> {
    let (head, rest) = data.split_first_chunk::<37>().ok_or("is cut short")?;
    let url = Url::parse(origin).ok().filter(|url| url.origin().ascii_serialization() == origin);
    if url.as_ref().and_then(Url::domain).is_none_or(|domain| Sha256::digest(domain)[..] != head[..32]) {
        return Err("is for another site");
    }
    match head[32] {
        flags if flags & (PRESENT | VERIFIED) != PRESENT | VERIFIED => Err("was made without a PIN or a biometric"),
        flags if flags & (MAY_BE_BACKED_UP | BACKED_UP) == BACKED_UP => Err("has flags that contradict each other"),
        flags => Ok((flags, rest)),
    }
}

/// The labels are those of RFC 9053 and RFC 8230: 1 is the key's type, 3 its algorithm, and the negative ones its parts.
fn from_cose(bytes: &[u8]) -> Option<KeyData> {
    let map = crate::cbor::decode::<Value>(bytes).ok()?.into_map().ok()?;
    let get = |label: i64| map.iter().find(|(key, _)| *key == Value::from(label)).map(|(_, value)| value);
    let number = |label| get(label)?.as_integer().map(i128::from);
    let part = |label| get(label)?.as_bytes().map(Vec::as_slice);
    match (number(1)?, number(3)?, number(-1)) {
        (2, -7, Some(1)) => {
            let point = [&[4], part(-2)?, part(-3)?].concat();
            p256::PublicKey::from_sec1_bytes(&point).ok()?;
            EcdsaPublicKey::from_sec1_bytes(&point).ok().map(KeyData::Ecdsa)
        }
        (1, -8, Some(6)) => Some(KeyData::Ed25519(Ed25519PublicKey(part(-2)?.try_into().ok()?))),
        (3, -257, None) => {
            let (exponent, modulus) = (Mpint::from_bytes(part(-2)?).ok()?, Mpint::from_bytes(part(-1)?).ok()?);
            let key = RsaPublicKey::new(exponent, modulus).ok()?;
            (2048..=4096).contains(&key.key_size()).then_some(KeyData::Rsa(key))
        }
        _ => None,
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&URL_SAFE_NO_PAD.encode(&self.0))
    }
}

impl std::str::FromStr for Bytes {
    type Err = base64::DecodeError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        URL_SAFE_NO_PAD.decode(text).map(Self)
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() { out.collect_str(self) } else { out.serialize_bytes(&self.0) }
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        if source.is_human_readable() {
            String::deserialize(source)?.parse().map_err(serde::de::Error::custom)
        } else {
            serde_bytes::deserialize(source).map(Self)
        }
    }
}
