//! What the ledger asks of a real disk, counted.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use sendonce_core::outcome::Outcome;
use sendonce_ledger::{Disk, Ledger, Machine};

use crate::shop::Shop;
use crate::{allowed, bury, new_ledger};

type Hook = Box<dyn FnOnce() -> io::Result<()> + Send>;

#[derive(Default)]
struct Meter {
    syncs: AtomicUsize,
    read: AtomicUsize,
    length_at_the_last_sync: Mutex<u64>,
    during_the_next_sync: Mutex<Option<Hook>>,
}

struct Metered(File, Arc<Meter>);

impl Disk for Metered {
    fn length(&self) -> io::Result<u64> {
        self.0.length()
    }

    fn read(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        self.0.read(buffer, at).inspect(|read| _ = self.1.read.fetch_add(*read, SeqCst))
    }

    fn write(&self, bytes: &[u8], at: u64) -> io::Result<()> {
        self.0.write(bytes, at)
    }

    fn truncate(&self, length: u64) -> io::Result<()> {
        self.0.truncate(length)
    }

    fn sync(&self) -> io::Result<()> {
        self.1.syncs.fetch_add(1, SeqCst);
        *self.1.length_at_the_last_sync.lock() = self.length()?;
        let hook = self.1.during_the_next_sync.lock().take();
        self.0.sync().and_then(|()| hook.map_or(Ok(()), |hook| hook()))
    }

    fn hold(&self) -> io::Result<()> {
        self.0.hold()
    }

    fn release(&self) {
        self.0.release();
    }
}

fn metered(dir: &tempfile::TempDir) -> (Ledger, Arc<Meter>) {
    let meter = Arc::new(Meter::default());
    let shared = meter.clone();
    let machine = Machine { disk: Arc::new(move |file| Box::new(Metered(file, shared.clone()))), ..Machine::default() };
    (Ledger::open_on(dir.path(), machine).unwrap(), meter)
}

#[tokio::test]
async fn an_allowed_effect_syncs_twice_and_a_repeat_not_at_all() {
    let (dir, shop) = (new_ledger(), Shop::default());
    for syncs in [2, 0] {
        let (ledger, meter) = metered(&dir);
        assert_eq!(shop.run(&ledger, &allowed("pay")).await, Ok(Some(Outcome::Confirmed)));
        assert_eq!((meter.syncs.load(SeqCst), shop.sends.load(SeqCst)), (syncs, 1));
    }
}

#[tokio::test]
async fn sixteen_at_once_share_their_syncs() {
    let (dir, shop) = (new_ledger(), Shop::default());
    let (ledger, meter) = metered(&dir);
    let (all_wait, waiting) = mpsc::channel();
    *meter.during_the_next_sync.lock() = Some(Box::new(move || waiting.recv().map_err(io::Error::other)));
    let payments: Vec<_> = (0..16).map(|number| allowed(&format!("pay-{number}"))).collect();
    let all = futures::future::try_join_all(payments.iter().map(|payment| shop.run(&ledger, payment)));
    let (outcomes, _) = futures::join!(all, async { all_wait.send(()) });
    assert_eq!(outcomes, Ok(vec![Some(Outcome::Confirmed); 16]));
    assert_eq!(shop.sends.load(SeqCst), 16);
    assert!(meter.syncs.load(SeqCst) <= 16, "{:?} syncs, where one at a time takes 32", meter.syncs);
}

#[tokio::test]
async fn a_command_on_a_large_ledger_reads_little_of_the_log() {
    let (dir, shop) = (new_ledger(), Shop::default());
    let ledger = Ledger::open(dir.path()).unwrap();
    for number in 0..200 {
        let mut payment = allowed(&format!("pay-{number}"));
        payment.spec.purpose = "long ".repeat(2000);
        shop.run(&ledger, &payment).await.unwrap();
    }
    drop(ledger);
    let (ledger, meter) = metered(&dir);
    assert_eq!(ledger.show(&"pay-0".parse().unwrap()).unwrap().outcome, Some(Outcome::Confirmed));
    assert_eq!(ledger.list(None, None, 3).unwrap().effects.len(), 3);
    assert_eq!(shop.run(&ledger, &allowed("new")).await, Ok(Some(Outcome::Confirmed)));
    let (read, length) = (meter.read.load(SeqCst), dir.path().join("log").metadata().unwrap().len());
    assert!(length > 4_000_000 && read < 1_500_000, "read {read} of {length} bytes");
}

#[tokio::test]
async fn a_sync_that_overlaps_a_failing_one_acknowledges_nothing() {
    let dir = new_ledger();
    let (ledger, meter) = metered(&dir);
    let ((began, beginning), (finished, finishing)) = (tokio::sync::oneshot::channel(), mpsc::channel::<()>());
    *meter.during_the_next_sync.lock() = Some(Box::new(move || {
        let _ = began.send(());
        // A second sync that rightly waits for this one never finishes first, so this wait needs an end.
        let _ = finishing.recv_timeout(std::time::Duration::from_millis(300));
        Err(io::Error::other("the disk failed"))
    }));
    ledger.note("topic", "kind", &(), &[]).unwrap();
    // The first caller goes away, as a cancelled one does, and its sync goes on.
    tokio::select! { _ = ledger.durable() => panic!("the sync ended early"), _ = beginning => {} }
    assert_eq!(ledger.durable().await.map_err(|error| error.code), Err("disk_failed".into()));
    drop(finished);
}

#[tokio::test]
async fn the_index_never_vouches_for_records_that_a_power_cut_can_tear() {
    let dir = new_ledger();
    let (ledger, meter) = metered(&dir);
    let late = ledger.clone();
    *meter.during_the_next_sync.lock() = Some(Box::new(move || {
        (0..2).try_for_each(|_| late.note("late", "kind", &(), &[]).map(drop)).map_err(io::Error::other)
    }));
    bury(&ledger).await;
    drop(ledger);
    let log = File::options().write(true).open(dir.path().join("log")).unwrap();
    log.write(&[0; 32], *meter.length_at_the_last_sync.lock()).unwrap();

    let ledger = Ledger::open(dir.path()).unwrap();
    assert_eq!(Shop::default().run(&ledger, &allowed("pay")).await, Ok(Some(Outcome::Confirmed)));
    assert_eq!(ledger.fsck(|_| {}).map(|checked| checked.effects), Ok(1));
}
