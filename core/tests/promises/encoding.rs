//! One record has one encoding, and so one id.

use std::collections::BTreeMap;

use sendonce_core::cbor::{decode_deterministic, encode, encode_deterministic};
use sendonce_core::record::Stored;

use crate::book::Book;
use crate::code;

#[test]
fn keys_are_ordered_by_length_and_then_by_bytes() {
    let map = BTreeMap::from([("aa", 1), ("b", 24), ("a", 0)]);
    assert_eq!(hex::encode(encode_deterministic(&map)), "a36161006162181862616101");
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
