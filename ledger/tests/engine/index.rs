//! The index is disposable: whatever happens to it, a sent effect never looks new.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use sendonce_core::outcome::Outcome;
use sendonce_ledger::Ledger;

use crate::disk::Dice;
use crate::shop::Shop;
use crate::{allowed, bury, new_ledger};

const ARCHIVE: &str = "index/archive";
const PARTS: [&str; 3] = [ARCHIVE, "index/recent", "snapshot"];

/// Runs the first `count` payments, old or new, and leaves them all in the index.
async fn pay(dir: &Path, shop: &Shop, count: usize) {
    let ledger = Ledger::open(dir).unwrap();
    let before = shop.sends.load(SeqCst);
    for number in 0..count {
        assert_eq!(shop.run(&ledger, &allowed(&format!("pay-{number}"))).await, Ok(Some(Outcome::Confirmed)));
    }
    assert_eq!(shop.sends.load(SeqCst), count);
    if count > before {
        bury(&ledger).await;
        assert!(dir.join("index").exists() && dir.join("snapshot").exists());
    }
}

/// A ledger with three payments in the archive and three more in sled.
async fn in_both_parts(shop: &Shop) -> tempfile::TempDir {
    let dir = new_ledger();
    pay(dir.path(), shop, 3).await;
    archive(dir.path()).await;
    pay(dir.path(), shop, 6).await;
    dir
}

async fn archive(dir: &Path) {
    let (ledger, before) = (Ledger::open(dir).unwrap(), fs::read(dir.join(ARCHIVE)).ok());
    (0..500).for_each(|number| _ = ledger.note(&format!("filler/{number}"), "filler", &(), &[]).unwrap());
    ledger.note("ballast", "ballast", &(), &[&vec![7; 17 << 20]]).unwrap();
    ledger.durable().await.unwrap();
    assert!(fs::read(dir.join(ARCHIVE)).ok() != before);
}

/// The files at or under a path, with their bytes.
fn copy_of(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| copy_of(&entry.unwrap().path())).collect(),
        Err(_) => vec![(path.into(), fs::read(path).unwrap())],
    }
}

fn put_back(path: &Path, copy: &[(PathBuf, Vec<u8>)]) {
    let _ = fs::remove_dir_all(path).or_else(|_| fs::remove_file(path));
    for (file, bytes) in copy {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, bytes).unwrap();
    }
}

#[tokio::test]
async fn a_deleted_or_stale_index_or_snapshot_forgets_no_send() {
    let shop = Shop::default();
    let dir = in_both_parts(&shop).await;
    let copies = || PARTS.map(|name| copy_of(&dir.path().join(name)));
    let stale = copies();
    pay(dir.path(), &shop, 7).await;
    archive(dir.path()).await;
    pay(dir.path(), &shop, 8).await;
    let versions = [copies(), stale, Default::default()];
    for mix in 0..27 {
        for (part, name) in PARTS.iter().enumerate() {
            put_back(&dir.path().join(name), &versions[mix / 3usize.pow(part as u32) % 3][part]);
        }
        pay(dir.path(), &shop, 8).await;
    }
}

#[tokio::test]
async fn another_ledgers_index_and_snapshot_forget_no_send() {
    let shop = Shop::default();
    let (ours, theirs) = (in_both_parts(&shop).await, in_both_parts(&Shop::default()).await);
    for name in PARTS {
        put_back(&ours.path().join(name), &[]);
        fs::rename(theirs.path().join(name), ours.path().join(name)).unwrap();
        pay(ours.path(), &shop, 6).await;
    }
}

#[tokio::test]
async fn a_kill_while_sled_opens_costs_only_the_recent_part() {
    let shop = Shop::default();
    let dir = in_both_parts(&shop).await;
    let archived = fs::read(dir.path().join(ARCHIVE)).unwrap();
    fs::write(dir.path().join("index.lock"), [1]).unwrap();
    pay(dir.path(), &shop, 6).await;
    assert!(fs::read(dir.path().join(ARCHIVE)).unwrap() == archived);
}

#[tokio::test]
async fn a_change_to_an_archived_key_forgets_no_send() {
    let shop = Shop::default();
    let dir = in_both_parts(&shop).await;
    let mut bytes = fs::read(dir.path().join(ARCHIVE)).unwrap();
    let key = blake3::hash(b"pay-0");
    let places: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(&key.as_bytes()[..15])).collect();
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| bytes[at + 5] ^= 1);
    fs::write(dir.path().join(ARCHIVE), bytes).unwrap();
    pay(dir.path(), &shop, 6).await;
}

#[tokio::test]
async fn the_latest_of_many_equal_writes_is_found_in_either_part() {
    let (dir, shop) = (new_ledger(), Shop::default());
    let ledger = Ledger::open(dir.path()).unwrap();
    let mut payment = crate::shop::payment("same", &format!("{}/signed", crate::ORIGIN));
    for number in 0..140 {
        payment.spec.id = format!("equal-{number}").parse().unwrap();
        assert_eq!(shop.run(&ledger, &payment).await, Ok(None));
        if number % 70 == 69 {
            if number < 70 {
                archive(dir.path()).await
            } else {
                bury(&ledger).await
            }
            let (reopened, id) = (Ledger::open(dir.path()).unwrap(), &payment.spec.id);
            assert_eq!(&reopened.id_for(&reopened.show(id).unwrap().request.unwrap(), "new").unwrap(), id);
        }
    }
}

#[tokio::test]
async fn flipped_zeroed_and_cut_bytes_in_the_index_forget_no_send() {
    let (shop, mut dice) = (Shop::default(), Dice::new(1));
    let dir = in_both_parts(&shop).await;
    let whole = PARTS.map(|name| dir.path().join(name)).map(|path| (copy_of(&path), path));
    for round in 0..24 {
        whole.iter().for_each(|(copy, path)| put_back(path, copy));
        let (mut copy, path) = whole[[0, 1, 1, 2][round % 4]].clone();
        copy.retain(|(_, bytes)| !bytes.is_empty());
        let file = dice.below(copy.len());
        let bytes = &mut copy[file].1;
        // Most of sled's file is padding.
        let used: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
        let at = dice.pick(&used);
        match round % 3 {
            0 => bytes[at] ^= 1 << dice.below(8),
            1 => bytes[at..].iter_mut().take(512).for_each(|byte| *byte = 0),
            _ => bytes.truncate(at),
        }
        put_back(&path, &copy);
        pay(dir.path(), &shop, 6).await;
    }
}

#[test]
fn handles_that_race_and_take_turns_at_the_index_send_each_effect_once() {
    let (dir, shop) = (new_ledger(), Shop::default());
    crate::race(3, async |_| {
        let ledger = Ledger::open(dir.path()).unwrap();
        ledger.stay_resident();
        for number in (0..12).chain(0..12) {
            assert_eq!(shop.run(&ledger, &allowed(&format!("pay-{number}"))).await, Ok(Some(Outcome::Confirmed)));
            if number % 6 == 0 {
                bury(&ledger).await;
            }
        }
    });
    assert_eq!(shop.sends.load(SeqCst), 12);
    assert_eq!(Ledger::open(dir.path()).unwrap().fsck(|_| {}).map(|checked| checked.effects), Ok(12));
}
