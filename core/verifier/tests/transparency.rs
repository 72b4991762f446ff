//! An existing transparency-log library accepts our checkpoints and proofs.

use sendonce_core::cbor;
use sendonce_core::pack::{Item, Reader};
use sendonce_core::proof::Trust;
use sendonce_core::record::record_id;
use signed_note::{Note, StandardVerifier, VerifierList};
use tlog_tiles::{Checkpoint, Hash, HashReader, stored_hash_index, stored_hashes, tree_hash};

#[derive(Default)]
struct Hashes(Vec<Hash>);

impl HashReader for Hashes {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<Hash>, tlog_tiles::Error> {
        Ok(indexes.iter().map(|index| self.0[*index as usize]).collect())
    }
}

/// A pack's items between its head and its checkpoint, and that checkpoint once the library has checked its signature.
fn open(pack: &[u8]) -> (Vec<Item>, Checkpoint) {
    let trust = Trust::parse(include_bytes!("../../../fixtures/v1/host.trust")).unwrap();
    let keys = VerifierList::new(vec![Box::new(StandardVerifier::new(&trust.key).unwrap())]);
    let (mut reader, mut items) = (Reader::new(pack).unwrap(), Vec::new());
    loop {
        match cbor::decode(&reader.item().unwrap()).unwrap() {
            Item::Head { .. } => {}
            Item::Checkpoint(note) => {
                let note = Note::from_bytes(note.as_bytes()).unwrap();
                assert_eq!(note.verify(&keys).unwrap().0.len(), 1);
                return (items, Checkpoint::from_bytes(note.text()).unwrap());
            }
            item => items.push(item),
        }
    }
}

#[test]
fn checkpoints_and_gaps_are_those_of_a_standard_log() {
    let (records, whole) = open(include_bytes!("../../../fixtures/v1/whole.pack"));
    let mut hashes = Hashes::default();
    for (number, record) in (0..).zip(&records) {
        let Item::Record { bytes, .. } = record else { panic!("a whole pack has a gap") };
        hashes.0.extend(stored_hashes(number, &record_id(bytes).0, &hashes).unwrap());
    }
    assert_eq!((whole.size(), *whole.hash()), (records.len() as u64, tree_hash(whole.size(), &hashes).unwrap()));

    let (items, selective) = open(include_bytes!("../../../fixtures/v1/one.pack"));
    let (mut at, mut gaps) = (0, 0);
    for item in items {
        let (height, hash) = match item {
            Item::Record { bytes, .. } => (0, tlog_tiles::record_hash(&record_id(&bytes).0)),
            Item::Gap(gap) => (gap.height, Hash(gap.hash.0)),
            _ => unreachable!(),
        };
        assert_eq!(hashes.0[stored_hash_index(height, at >> height) as usize], hash);
        (at, gaps) = (at + (1 << height), gaps + u32::from(height > 0));
    }
    assert!(gaps > 0);
    assert_eq!((at, selective.hash()), (whole.size(), whole.hash()));
}
