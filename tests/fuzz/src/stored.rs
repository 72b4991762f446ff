//! What the host stores, and what it gives to auditors.

use std::collections::HashMap;

use ed25519_dalek::SigningKey;
use sendonce_core::id::Time;
use sendonce_core::pack::{Item, Reader, Scope, Writer};
use sendonce_core::proof::Trust;
use sendonce_core::record::{Event, Payload, Record, Stored, record_id};
use sendonce_core::verify::{Demands, Verdict, verify};
use sendonce_core::{cbor, rules};
use sendonce_ledger::Ledger;

use crate::explained;

const KEY: &[u8; 32] = include_bytes!("../../../fixtures/v1/ledger/host.key");
const TRUST: &[u8] = include_bytes!("../../../fixtures/v1/host.trust");
pub const WHOLE: &[u8] = include_bytes!("../../../fixtures/v1/whole.pack");
const ONE: &[u8] = include_bytes!("../../../fixtures/v1/one.pack");

/// A pack's records, as far as they can be read.
pub fn records(pack: &[u8]) -> Vec<(Vec<u8>, Vec<Payload>)> {
    let Ok(mut reader) = Reader::new(pack) else { return Vec::new() };
    let record = |item: Vec<u8>| match cbor::decode(&item) {
        Ok(Item::Record { bytes, payloads }) => Some((bytes, payloads)),
        _ => None,
    };
    std::iter::from_fn(|| reader.item().ok()).filter_map(record).collect()
}

/// Half of the logs get their checksums mended, so that changes reach past them.
pub fn log(bytes: &[u8]) {
    let (mut log, mut at) = (bytes.to_vec(), 0);
    while let Some(lengths) = log.get(at..at + 8).filter(|_| blake3::hash(bytes).as_bytes()[0] < 128) {
        let number = |at: usize| u32::from_be_bytes(lengths[at..at + 4].try_into().unwrap()) as usize;
        let Some(record) = log.get(at + 16..at + 16 + number(0)) else { break };
        let check = blake3::hash(&[&(at as u64).to_be_bytes(), lengths, &record_id(record).0].concat());
        let whole = 20 + number(0) + number(4);
        log[at + 8..at + 16].copy_from_slice(&check.as_bytes()[..8]);
        at += whole;
    }
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("log"), log).unwrap();
    std::fs::write(dir.path().join("host.key"), KEY).unwrap();
    let Some(ledger) = explained(Ledger::open(dir.path())) else { return };
    explained(ledger.list(None, None, 100));
    let (whole, mut pack) = (explained(ledger.fsck(|_| {})), Vec::new());
    if whole.is_some_and(|checked| checked.effects > 0) {
        ledger.pack(Scope::Ledger, &mut pack, |_| {}).unwrap();
        let report = verify(&pack[..], &Demands { trust: ledger.trust().ok(), ..Demands::default() });
        assert_eq!(report.findings, [], "fsck passed it");
    }
}

/// Only the bytes that the host signed are verified.
pub fn pack(bytes: &[u8]) {
    let report = verify(bytes, &Demands { trust: Trust::parse(TRUST).ok(), ..Demands::default() });
    assert_eq!(report.verdict == Verdict::Verified, [WHOLE, ONE].contains(&bytes));
}

/// A dishonest host: it chains and signs whatever records there are, so that they reach the rules.
pub fn history(bytes: &[u8]) {
    let mut writer = Writer::new(Vec::new(), Scope::Ledger, Time(0), true).unwrap();
    let (mut first, mut heads, mut leases) = (None, HashMap::new(), HashMap::<_, u32>::new());
    for (bytes, payloads) in records(bytes) {
        let Ok(mut record) = cbor::decode::<Record>(&bytes) else { continue };
        record.prev = heads.get(&record.subject).copied();
        if !payloads.is_empty() {
            record.payloads = payloads.iter().map(Payload::id).collect();
        }
        *leases.entry(record.subject.clone()).or_default() += u32::from(matches!(record.event, Event::Leased { .. }));
        let stored = Stored::new(record);
        heads.insert(stored.record.subject.clone(), stored.id);
        first.get_or_insert_with(|| rules::found(&stored));
        writer.record(stored.id, stored.bytes, payloads).unwrap();
    }
    let Some(Ok(first)) = first else { return };
    let pack = writer.finish(&first, &SigningKey::from_bytes(KEY)).unwrap();
    let report = verify(&pack[..], &Demands { trust: Some(Trust::of(&first)), ..Demands::default() });
    assert_eq!(report.verdict == Verdict::Verified, report.findings.is_empty());
    assert!(report.verdict == Verdict::Rejected || leases.values().all(|leases| *leases < 2));
    assert_eq!(report.effects.iter().count(), report.effects.len());
}

/// Another library reads an accepted record as the same, and writes the same bytes.
pub fn record(bytes: &[u8]) {
    let Some(stored) = explained(Stored::decode(bytes.into())) else { return };
    assert_eq!(ciborium::from_reader::<Record, _>(bytes).unwrap(), stored.record);
    assert_eq!(cbor::encode(&ciborium::from_reader::<ciborium::Value, _>(bytes).unwrap()), bytes);
}
