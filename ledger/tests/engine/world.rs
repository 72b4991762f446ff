//! Processes on a simulated computer, and a witness who knows what really left and what was really signed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use sendonce_core::Result;
use sendonce_core::id::{EffectId, RecordId, Time};
use sendonce_core::outcome::Outcome;
use sendonce_core::pack::Scope;
use sendonce_core::statement;
use sendonce_core::verify::{Demands, Verdict, verify_each};
use sendonce_ledger::{Actuator, Attempt, Ending, Job, Ledger, Machine, Rehearsed, Submission};
use tokio_util::sync::CancellationToken;

use crate::disk::{Computer, Handle};
use crate::people::Person;
use crate::shop::{self, GRANT, Shop};

const FILES: [&str; 3] = ["log", "log.length", "host.key"];
static ANA: LazyLock<Person> = LazyLock::new(|| Person::named("ana"));
static FOUNDED: LazyLock<[Vec<u8>; 3]> = LazyLock::new(|| {
    let dir = crate::new_ledger();
    FILES.map(|name| std::fs::read(dir.path().join(name)).unwrap())
});

/// Even numbers are under `allow`, and odd ones need a grant.
fn payment(number: usize) -> Submission {
    shop::payment(&format!("pay-{number}"), &format!("{}/{}", crate::ORIGIN, ["allowed", "signed"][number % 2]))
}

fn say(ledger: &Ledger, id: &EffectId, act: statement::Act) -> Result<()> {
    let text = ledger.act_statement(act, id, "a reason")?;
    ledger.act(act, id, text.as_bytes(), &ANA.sign(act.namespace(), &text))
}

#[derive(Clone, Copy, Debug)]
pub enum Act {
    Run(usize),
    /// A run, with another process's act just before its lease.
    Race(usize, Rival),
    Approve(usize),
    Deny(usize),
    Erase(usize),
    JumpMinutes(i64),
}

#[derive(Clone, Copy, Debug)]
pub enum Rival {
    Commits,
    Denies,
    Cancels,
    OutlastsTheGrant,
}

#[derive(Default)]
pub struct Witness {
    pub sends: BTreeMap<EffectId, usize>,
    signed_until: BTreeMap<EffectId, Time>,
    denied: BTreeSet<EffectId>,
    acknowledged: BTreeSet<RecordId>,
    pub broken: Vec<String>,
}

pub struct World {
    pub computer: Arc<Mutex<Computer>>,
    pub witness: Mutex<Witness>,
    clock: Arc<AtomicU64>,
    /// The rival has a folder, and so locks, of its own: sending once must rest on the log alone.
    dirs: [tempfile::TempDir; 2],
}

pub struct Process {
    pub ledger: Ledger,
    alive: Arc<AtomicBool>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let [log, note, key] = FOUNDED.clone();
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        for dir in &dirs {
            std::fs::write(dir.path().join("log"), []).unwrap();
            std::fs::write(dir.path().join("host.key"), &key).unwrap();
        }
        let computer = Arc::new(Mutex::new(Computer::new(seed, [log, note])));
        Self { computer, witness: Mutex::default(), clock: Arc::new(1_900_000_000_000.into()), dirs }
    }

    pub fn start(&self, folder: usize) -> Result<Process> {
        let (alive, opened) = (Arc::new(AtomicBool::new(true)), AtomicUsize::new(0));
        self.computer.lock().processes.push(alive.clone());
        let (clock, computer, flag) = (self.clock.clone(), self.computer.clone(), alive.clone());
        let machine = Machine {
            clock: Arc::new(move || Time(clock.load(SeqCst))),
            disk: Arc::new(move |_| Box::new(Handle::new(computer.clone(), opened.fetch_add(1, SeqCst), flag.clone()))),
        };
        Ok(Process { ledger: Ledger::open_on(self.dirs[folder].path(), machine)?, alive })
    }

    /// One process does these. Their errors are what faults should cause, so only what they did is judged.
    pub async fn live(&self, acts: &[Act]) {
        if let Ok(process) = self.start(0) {
            for act in acts {
                let _ = self.act(&process, *act).await;
            }
        }
        self.computer.lock().fault = None;
    }

    async fn act(&self, process: &Process, act: Act) -> Result<()> {
        let ledger = &process.ledger;
        let (number, rival) = match act {
            Act::Run(number) | Act::Approve(number) | Act::Deny(number) | Act::Erase(number) => (number, None),
            Act::Race(number, rival) => (number, Some(rival)),
            Act::JumpMinutes(minutes) => {
                self.clock.store(self.clock.load(SeqCst).saturating_add_signed(minutes * 60_000), SeqCst);
                return Ok(());
            }
        };
        let payment = payment(number);
        let id = &payment.spec.id;
        match act {
            Act::Approve(_) => {
                // A grant counts from the moment of signing, whether or not its signer hears back.
                let until = ledger.now() + GRANT;
                ledger.statement(std::slice::from_ref(id), GRANT)?;
                let known = self.witness.lock().signed_until.get(id).copied();
                self.witness.lock().signed_until.insert(id.clone(), known.map_or(until, |known| known.max(until)));
                shop::approve(ledger, id, &ANA)?;
            }
            Act::Deny(_) => {
                say(ledger, id, statement::Act::Deny)?;
            }
            Act::Erase(_) => {
                say(ledger, id, statement::Act::Erase)?;
            }
            _ => ledger.run(&payment, &Watched { world: self, process, number, rival }, &Default::default()).await?,
        }
        let head = ledger.effect(id)?.head;
        ledger.durable().await?;
        if process.alive.load(SeqCst) {
            let mut witness = self.witness.lock();
            witness.acknowledged.insert(head);
            witness.denied.extend(matches!(act, Act::Deny(_) | Act::Erase(_)).then(|| id.clone()));
        }
        Ok(())
    }

    /// The promises that were broken, or the error of a ledger that will not say.
    pub async fn judge(&self) -> Result<Vec<String>> {
        let process = self.start(0)?;
        self.act(&process, Act::Run(100)).await?;
        let (mut pack, mut lost) = (Vec::new(), self.witness.lock().acknowledged.clone());
        process.ledger.pack(Scope::Ledger, &mut pack, |_| {})?;
        let demands = Demands { trust: Some(process.ledger.trust()?), ..Demands::default() };
        let report = verify_each(&pack[..], &demands, |stored, _| _ = lost.remove(&stored.id));
        let witness = self.witness.lock();
        let mut broken = witness.broken.clone();
        broken.extend((report.verdict != Verdict::Verified).then(|| format!("bad pack: {:?}", report.findings)));
        broken.extend(lost.iter().map(|record| format!("lost the acknowledged record {record}")));
        let outcomes: BTreeMap<_, _> = report.effects.into_iter().map(|effect| (effect.id, effect.outcome)).collect();
        for id in outcomes.keys().chain(witness.sends.keys()) {
            let (sent, outcome) = (witness.sends.contains_key(id), outcomes.get(id).copied().flatten());
            if outcome != Some(Outcome::OutcomeUnknown) && sent != (outcome == Some(Outcome::Confirmed)) {
                broken.push(format!("false outcome: {id} is {outcome:?}, and sent is {sent}"));
            }
        }
        Ok(broken)
    }
}

struct Watched<'a> {
    world: &'a World,
    process: &'a Process,
    number: usize,
    rival: Option<Rival>,
}

impl Watched<'_> {
    async fn interfere(&self, cancel: &CancellationToken) -> Result<()> {
        let act = match self.rival {
            None => return Ok(()),
            Some(Rival::Commits) => Act::Run(self.number),
            Some(Rival::Denies) => Act::Deny(self.number),
            Some(Rival::OutlastsTheGrant) => Act::JumpMinutes(61),
            Some(Rival::Cancels) => {
                cancel.cancel();
                return Ok(());
            }
        };
        self.world.act(&self.world.start(1)?, act).await
    }

    fn saw_it_leave(&self, job: &Job) {
        let (id, mut witness) = (&job.spec.id, self.world.witness.lock());
        *witness.sends.entry(id.clone()).or_default() += 1;
        let signed = witness.signed_until.get(id).is_some_and(|until| job.ledger.now() < *until);
        let faults = [
            (witness.sends[id] > 1, "sent twice"),
            (self.number % 2 == 1 && !signed, "sent with no live grant"),
            (witness.denied.contains(id), "sent after a denial or an erasure"),
            (job.cancel.is_cancelled(), "sent after it was cancelled"),
        ];
        witness.broken.extend(faults.iter().filter(|fault| fault.0).map(|(_, what)| format!("{what}: {id}")));
    }
}

impl Actuator for Watched<'_> {
    fn rehearse<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Result<Rehearsed, Ending>> {
        Box::pin(async { Shop::default().rehearse(job).await })
    }

    fn commit<'a>(&'a self, job: &'a Job, attempt: &'a Attempt) -> BoxFuture<'a, Ending> {
        Box::pin(async {
            let _ = self.interfere(&job.cancel).await;
            let shop = Shop::default();
            let ending = shop.commit(job, attempt).await;
            if shop.sends.into_inner() > 0 && self.process.alive.load(SeqCst) {
                self.saw_it_leave(job);
            }
            ending
        })
    }
}
