//! The real engine, on disks and clocks that misbehave.

mod costs;
mod disk;
mod faults;
mod ids;
mod index;
#[path = "../../../core/tests/promises/people.rs"]
mod people;
mod shop;
mod standing;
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

/// Each thread has a runtime of its own, as each process would.
fn race(threads: usize, work: impl AsyncFn(usize) + Sync) {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    std::thread::scope(|scope| {
        for thread in 0..threads {
            let work = &work;
            scope.spawn(move || runtime().block_on(work(thread)));
        }
    });
}
