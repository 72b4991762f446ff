//! CBOR, in the deterministic form of RFC 8949 §4.2 wherever bytes are hashed into an id.

use ciborium::Value;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    ciborium::into_writer(value, &mut bytes).expect("our types serialise, and a Vec takes any write");
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    ciborium::from_reader(bytes).map_err(|why| malformed(&why.to_string()))
}

pub fn encode_deterministic(value: &impl Serialize) -> Vec<u8> {
    let mut value = Value::serialized(value).expect("our types serialise");
    sort(&mut value);
    encode(&value)
}

/// Refuses bytes that do not re-encode to themselves, so that one record has one id.
pub fn decode_deterministic<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let value = decode(bytes)?;
    if encode_deterministic(&value) == bytes { Ok(value) } else { Err(malformed("not deterministic CBOR")) }
}

fn sort(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(sort),
        Value::Map(entries) => {
            // For text keys, the order of their encodings is by length and then by bytes.
            fn order(key: &Value) -> Option<(usize, &str)> {
                key.as_text().map(|text| (text.len(), text))
            }
            entries.sort_by(|(a, _), (b, _)| order(a).cmp(&order(b)));
            entries.iter_mut().for_each(|(_, value)| sort(value));
        }
        _ => {}
    }
}

fn malformed(why: &str) -> Error {
    let hint = "It is damaged, or was written by a newer sendonce.";
    Error::new("malformed", format!("stored data cannot be decoded: {why}"), hint)
}
