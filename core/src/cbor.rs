//! CBOR, in the deterministic form of RFC 8949 §4.2 wherever bytes are hashed into an id.
//!
//! cbor4ii reads everything and writes records, since it works on slices and is several times faster. ciborium writes
//! content: the two spell floats differently, and digests of content that were stored must come out the same.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const BYTES: u8 = 2;
const TEXT: u8 = 3;
const ARRAY: u8 = 4;
const MAP: u8 = 5;

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    ciborium::into_writer(value, &mut bytes).expect("our types serialise, and a Vec takes any write");
    bytes
}

pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    cbor4ii::serde::from_slice(bytes).map_err(|why| match why {
        cbor4ii::serde::DecodeError::Custom(why) => malformed(&why),
        _ => malformed("it is not CBOR of the expected shape"),
    })
}

/// For values with no floats, no `()` and no flattened fields, as records are.
pub fn encode_deterministic(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = cbor4ii::serde::to_vec(Vec::with_capacity(512), value).expect("our types serialise");
    sort(&mut bytes, 0, &mut Vec::with_capacity(16)).expect("our types give their lengths");
    bytes
}

/// Refuses bytes that do not re-encode to themselves, so that one record has one id.
pub fn decode_deterministic<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let value = decode(bytes)?;
    if encode_deterministic(&value) == bytes { Ok(value) } else { Err(malformed("not deterministic CBOR")) }
}

/// The bytes from the value that these keys of nested maps lead to, found without decoding what is around it.
pub(crate) fn at<'a>(bytes: &'a [u8], keys: &[&str]) -> Option<&'a [u8]> {
    keys.iter().try_fold(bytes, |map, key| {
        let (MAP, entries, mut at) = head(map, 0)? else { return None };
        for entry in 0..entries {
            at = if entry == 0 { at } else { skip(map, at)? };
            let (TEXT, length, start) = head(map, at)? else { return None };
            let (name, value) = map[start..].split_at_checked(length)?;
            if name == key.as_bytes() {
                return Some(value);
            }
            at = start + length;
        }
        None
    })
}

/// An item's major type, its argument, and where the head ends. `None` for an indefinite length.
#[inline]
fn head(bytes: &[u8], at: usize) -> Option<(u8, usize, usize)> {
    let first = *bytes.get(at)?;
    match first & 0x1f {
        small @ ..24 => Some((first >> 5, small.into(), at + 1)),
        size @ ..28 => {
            let end = at + 1 + (1 << (size - 24));
            let argument = bytes.get(at + 1..end)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
            Some((first >> 5, argument.try_into().unwrap_or(usize::MAX), end))
        }
        _ => None,
    }
}

/// Where the item that starts here ends.
fn skip(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut left = 1usize;
    while left > 0 {
        let (major, argument, end) = head(bytes, at)?;
        (at, left) = match major {
            BYTES | TEXT => (end.checked_add(argument)?, left - 1),
            ARRAY => (end, (left - 1).checked_add(argument)?),
            MAP => (end, (left - 1).checked_add(argument.checked_mul(2)?)?),
            _ => (end, left - 1),
        };
    }
    Some(at)
}

/// Puts the entries of every map of an item that was just written in the order of their bytes. Gives where it ends.
fn sort(bytes: &mut Vec<u8>, at: usize, entries: &mut Vec<Range<usize>>) -> Option<usize> {
    let (major, count, start) = head(bytes, at)?;
    match major {
        BYTES | TEXT => Some(start + count),
        ARRAY => (0..count).try_fold(start, |at, _| sort(bytes, at, entries)),
        MAP => {
            let (outer, whole, mut end) = (entries.len(), bytes.len(), start);
            for _ in 0..count {
                let value = skip(bytes, end)?;
                let entry = end..sort(bytes, value, entries)?;
                end = entry.end;
                entries.push(entry);
            }
            if count > 1 {
                entries[outer..].sort_unstable_by(|a, b| bytes[a.clone()].iter().cmp(&bytes[b.clone()]));
                entries[outer..].iter().for_each(|entry| bytes.extend_from_within(entry.clone()));
                bytes.copy_within(whole.., start);
                bytes.truncate(whole);
            }
            entries.truncate(outer);
            Some(end)
        }
        _ => Some(start),
    }
}

fn malformed(why: &str) -> Error {
    let hint = "It is damaged, or was written by a newer sendonce.";
    Error::new("malformed", format!("stored data cannot be decoded: {why}"), hint)
}
