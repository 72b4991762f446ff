//! The index is disposable: whatever happens to it, a sent effect never looks new.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;

use sendonce_core::outcome::Outcome;
use sendonce_ledger::Ledger;

use crate::disk::Dice;
use crate::shop::Shop;
use crate::{allowed, bury, new_ledger};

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
    let (dir, shop) = (new_ledger(), Shop::default());
    pay(dir.path(), &shop, 3).await;
    let old = ["index", "snapshot"].map(|name| dir.path().join(name)).map(|path| (copy_of(&path), path));
    let mut count = 6;
    pay(dir.path(), &shop, count).await;
    for (parts, stale) in [&old[..1], &old[1..], &old].into_iter().flat_map(|parts| [(parts, true), (parts, false)]) {
        parts.iter().for_each(|(copy, path)| put_back(path, if stale { copy } else { &[] }));
        count += 1;
        pay(dir.path(), &shop, count).await;
    }
}

#[tokio::test]
async fn another_ledgers_index_and_snapshot_forget_no_send() {
    let [(ours, shop), (theirs, other)] = [(); 2].map(|()| (new_ledger(), Shop::default()));
    pay(ours.path(), &shop, 5).await;
    pay(theirs.path(), &other, 2).await;
    for name in ["index", "snapshot"] {
        put_back(&ours.path().join(name), &[]);
        fs::rename(theirs.path().join(name), ours.path().join(name)).unwrap();
        pay(ours.path(), &shop, 5).await;
    }
}

#[tokio::test]
async fn flipped_zeroed_and_cut_bytes_in_the_index_forget_no_send() {
    let (dir, shop, mut dice) = (new_ledger(), Shop::default(), Dice::new(1));
    pay(dir.path(), &shop, 8).await;
    for round in 0..24 {
        let path = dir.path().join(if round % 4 == 3 { "snapshot" } else { "index" });
        let mut copy = copy_of(&path);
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
        pay(dir.path(), &shop, 8).await;
    }
}

#[test]
fn handles_that_race_and_take_turns_at_the_index_send_each_effect_once() {
    let (dir, shop) = (new_ledger(), Shop::default());
    let work = async || {
        let ledger = Ledger::open(dir.path()).unwrap();
        ledger.stay_resident();
        for number in (0..12).chain(0..12) {
            assert_eq!(shop.run(&ledger, &allowed(&format!("pay-{number}"))).await, Ok(Some(Outcome::Confirmed)));
            if number % 6 == 0 {
                bury(&ledger).await;
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads
                .spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work()));
        }
    });
    assert_eq!(shop.sends.load(SeqCst), 12);
    assert_eq!(Ledger::open(dir.path()).unwrap().fsck(|_| {}).map(|checked| checked.effects), Ok(12));
}
