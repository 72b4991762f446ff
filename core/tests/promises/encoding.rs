//! One record has one encoding, and so one id.

use std::collections::BTreeMap;

use ciborium::Value;
use proptest::prelude::*;
use sendonce_core::cbor::{decode, decode_deterministic, encode, encode_deterministic};
use sendonce_core::record::Stored;

use crate::book::Book;
use crate::code;

#[test]
fn keys_are_ordered_by_length_and_then_by_bytes() {
    let map = BTreeMap::from([("aa", 1), ("b", 24), ("a", 0)]);
    assert_eq!(hex::encode(encode_deterministic(&map)), "a36161006162181862616101");
    assert_eq!(hex::encode(encode_deterministic(&[None, Some(-1)])), "82f620");
}

#[test]
fn every_other_spelling_of_a_value_is_refused() {
    let read = |bytes: &str| code(decode_deterministic::<BTreeMap<String, u64>>(&hex::decode(bytes).unwrap()));
    assert_eq!(read("a2616101616202"), "ok");
    for (what, bytes) in [
        ("keys out of order", "a2616202616101"),
        ("a repeated key", "a2616101616102"),
        ("a long integer", "a161611801"),
        ("a long length", "a178016101"),
        ("an indefinite map", "bf616101ff"),
        ("an indefinite key", "a17f6161ff01"),
        ("a float", "a16161f93c00"),
        ("a tag", "a16161c101"),
        ("a big number", "a16161c24101"),
        ("a byte after the end", "a161610100"),
        ("a cut", "a16161"),
    ] {
        assert_eq!(read(bytes), "malformed", "{what}");
    }
}

#[test]
fn a_record_with_its_keys_reordered_or_one_added_is_refused() {
    let stored = Book::new(1).prepare().last().clone();
    assert_eq!(Stored::decode(stored.bytes.clone()).unwrap().record, stored.record);
    let mut longer = [&stored.bytes[..], b"\x69more more\x00"].concat();
    longer[0] += 1;
    assert_eq!([encode(&stored.record), longer].map(|bytes| code(Stored::decode(bytes))), ["malformed"; 2]);
}

/// Values whose maps are in the deterministic order, each beside the same with its maps reversed.
fn values() -> impl Strategy<Value = (Value, Value)> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(Value::from),
        (any::<u64>(), 0..64).prop_map(|(number, shift)| Value::from(number >> shift)),
        prop::collection::vec(any::<u8>(), 0..300).prop_map(Value::from),
        ".{0,40}".prop_map(Value::from),
    ];
    leaf.prop_map(|leaf| (leaf.clone(), leaf)).prop_recursive(4, 60, 26, |inner| {
        let key = "[ab]{0,2}|é{11,13}".prop_map(|key| (key.len(), key));
        let map = prop::collection::btree_map(key, inner.clone(), 0..7).prop_map(|entries| {
            let sorted = entries.iter().map(|((_, key), (value, _))| (key.as_str().into(), value.clone()));
            let reversed = entries.iter().rev().map(|((_, key), (_, value))| (key.as_str().into(), value.clone()));
            (Value::Map(sorted.collect()), Value::Map(reversed.collect()))
        });
        let list = prop::collection::vec(inner, 0..26).prop_map(|items| {
            let (sorted, reversed) = items.into_iter().unzip();
            (Value::Array(sorted), Value::Array(reversed))
        });
        prop_oneof![map, list]
    })
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn the_deterministic_encoding_is_the_one_that_another_library_gives((sorted, reversed) in values()) {
        prop_assert_eq!(encode_deterministic(&reversed), encode(&sorted));
        prop_assert_eq!(decode(&encode(&reversed)), Ok(reversed));
    }
}

#[test]
fn content_with_any_json_reads_back() {
    let json = serde_json::json!([1.5, 0.1, 100000.5, -1, u64::MAX, i64::MIN, null, {"a": [], "b": {}}]);
    assert_eq!(decode(&encode(&json)), Ok(json));
}
