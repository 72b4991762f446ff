//! Names for things: digests, effect ids and times.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Error, Result, text};

macro_rules! digests {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
        #[schemars(inline, with = "String")]
        pub struct $name(pub [u8; 32]);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&hex::encode(self.0))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = hex::FromHexError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                hex::FromHex::from_hex(text).map(Self)
            }
        }

        /// Hex in JSON, bytes in CBOR.
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
                if out.is_human_readable() { out.collect_str(self) } else { out.serialize_bytes(&self.0) }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                if source.is_human_readable() {
                    String::deserialize(source)?.parse().map_err(serde::de::Error::custom)
                } else {
                    serde_bytes::deserialize(source).map(Self)
                }
            }
        }
    )*};
}

digests! {
    /// The BLAKE3 of a record's encoding.
    RecordId,
    /// The BLAKE3 of a payload's salt and bytes.
    PayloadId,
    /// Equal for equal requests on one ledger. It is keyed, so it cannot be used to guess one.
    Fingerprint,
    /// An Ed25519 public key.
    HostKey,
    /// A SHA-256 node of the Merkle tree.
    TreeHash,
}

/// The caller's idempotency key. Unlike content it is never erased, as it must never run again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct EffectId(String);

impl EffectId {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A command about this effect, to be pasted. An id that would pass for an option goes last, after `--`.
    pub fn command(&self, verb: &str, options: &[&str]) -> String {
        let id = text::shell(&self.0);
        let (before, after): (&[&str], &[&str]) =
            if self.0.starts_with('-') { (&[], &["--", &id]) } else { (&[&id], &[]) };
        [&["sendonce", verb], before, options, after].concat().join(" ")
    }

    /// The command by which an approver grants it.
    pub fn approval_command(&self) -> String {
        self.command("approve", &["--key", "PRIVATE_KEY"])
    }
}

impl TryFrom<String> for EffectId {
    type Error = Error;

    fn try_from(id: String) -> Result<Self> {
        let why = match id.len() {
            0 => "it is empty",
            201.. => "it is over 200 bytes",
            _ if id.trim() != id => "it has a space at one end",
            _ if id.contains(text::is_invisible) => "it has an invisible character",
            _ => return Ok(Self(id)),
        };
        let hint = "An id is 1 to 200 bytes of visible text with no space at either end, such as invoice-1042.";
        Err(Error::new("bad_id", format!("{} cannot be an id: {why}", text::quote(&text::clip(&id))), hint))
    }
}

impl FromStr for EffectId {
    type Err = Error;

    fn from_str(id: &str) -> Result<Self> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for EffectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// Milliseconds since 1970 in UTC. RFC 3339 text in JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, JsonSchema)]
#[schemars(inline, with = "String")]
pub struct Time(pub u64);

impl std::ops::Add<Duration> for Time {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = self.0.try_into().ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
        write!(f, "{:.3}", time.unwrap_or(jiff::Timestamp::MAX))
    }
}

impl FromStr for Time {
    type Err = jiff::Error;

    fn from_str(text: &str) -> Result<Self, jiff::Error> {
        text.parse().map(|time: jiff::Timestamp| Self(time.as_millisecond().try_into().unwrap_or(0)))
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        if out.is_human_readable() { out.collect_str(self) } else { out.serialize_u64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        if source.is_human_readable() {
            String::deserialize(source)?.parse().map_err(serde::de::Error::custom)
        } else {
            u64::deserialize(source).map(Self)
        }
    }
}
