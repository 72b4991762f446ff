//! A write with no id is a new effect, unless it equals one that is waiting, in flight or unknown.

use sendonce_core::evidence::Rehearsal;
use sendonce_core::outcome::Outcome;
use sendonce_ledger::{Ending, Ledger};

use crate::shop::Shop;
use crate::{allowed, new_ledger};

async fn sent_before(ledger: &Ledger) -> Rehearsal {
    Shop::default().run(ledger, &allowed("first")).await.unwrap();
    Rehearsal::new("Pay".into(), ledger.show(&"first".parse().unwrap()).unwrap().request.unwrap())
}

#[tokio::test]
async fn a_new_write_never_gets_the_id_of_one_that_went_on_as_another_request() {
    let dir = new_ledger();
    let ledger = Ledger::open(dir.path()).unwrap();
    let request = sent_before(&ledger).await.request;
    let id = ledger.id_for(&request, "live").unwrap();
    assert_eq!(Shop::default().run(&ledger, &allowed(id.as_str())).await, Ok(Some(Outcome::Confirmed)));
    assert_eq!(ledger.find(&ledger.id_for(&request, "live").unwrap()), Ok(None));
}

#[tokio::test]
async fn an_equal_write_is_the_one_in_flight_and_then_the_unknown_one() {
    let dir = new_ledger();
    let ledger = Ledger::open(dir.path()).unwrap();
    let rehearsal = sent_before(&ledger).await;
    let equal = || ledger.id_for(&rehearsal.request, "live").unwrap();
    let id = equal();
    assert_eq!(ledger.find(&id), Ok(None));
    let claim = ledger.try_claim(&id).unwrap().unwrap();
    claim.prepare(&allowed(id.as_str())).unwrap();
    claim.rehearsed(&rehearsal, &[]).unwrap();
    let attempt = claim.begin(&Default::default()).unwrap().unwrap();
    attempt.lease(&rehearsal.request).await.unwrap();
    assert_eq!(equal(), id);
    attempt.finish(Ending::new(Outcome::OutcomeUnknown, None)).unwrap();
    assert_eq!(equal(), id);
}
