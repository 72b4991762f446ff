//! Small values in files of their own, with a checksum in front.

use sendonce_core::cbor;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub fn seal(value: &impl Serialize) -> Vec<u8> {
    let bytes = cbor::encode(value);
    [blake3::hash(&bytes).as_bytes(), &bytes[..]].concat()
}

pub fn unseal<T: DeserializeOwned>(sealed: &[u8]) -> Option<T> {
    let (check, bytes) = sealed.split_first_chunk()?;
    (blake3::hash(bytes) == *check).then(|| cbor::decode(bytes).ok())?
}
