//! The real engine, on disks and clocks that misbehave.

mod costs;
mod disk;
mod faults;
mod index;
#[path = "../../../core/tests/promises/people.rs"]
mod people;
mod shop;
mod world;

const ORIGIN: &str = "https://shop.example";

fn allowed(id: &str) -> sendonce_ledger::Submission {
    shop::payment(id, &format!("{ORIGIN}/allowed"))
}

fn new_ledger() -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    sendonce_ledger::Ledger::create(dir.path(), people::Person::named("ana").policy(ORIGIN)).unwrap();
    dir
}

/// Adds enough to the log that all before it moves into the index.
async fn bury(ledger: &sendonce_ledger::Ledger) {
    ledger.note("ballast", "ballast", &(), &[&vec![7; 600 << 10]]).unwrap();
    ledger.durable().await.unwrap();
}
