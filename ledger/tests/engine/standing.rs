//! A standing grant's bounds hold across handles that race, and across a snapshot.

use std::sync::atomic::Ordering::SeqCst;

use sendonce_core::policy::Standing;
use sendonce_ledger::Ledger;

use crate::people::Person;
use crate::shop::{GRANT, Shop, payment};
use crate::{ORIGIN, bury};

#[test]
fn racing_effects_take_no_more_than_a_standing_grants_sum() {
    let (dir, shop, url) = (tempfile::tempdir().unwrap(), Shop::default(), format!("{ORIGIN}/pay"));
    let mut policy = Person::named("ana").policy(ORIGIN);
    policy.standing.push(Standing {
        name: "float".into(),
        pattern: format!("http:POST:{url}").try_into().unwrap(),
        until: (sendonce_ledger::Machine::default().clock)() + GRANT,
        count: None,
        sum: Some(("amount".into(), "1250".parse().unwrap())),
        per: None,
    });
    Ledger::create(dir.path(), policy).unwrap();
    for round in 0..2 {
        crate::race(4, async |thread| {
            let ledger = Ledger::open(dir.path()).unwrap();
            for number in 0..5 {
                shop.run(&ledger, &payment(&format!("pay-{round}-{thread}-{number}"), &url)).await.unwrap();
            }
            bury(&ledger).await;
        });
        assert_eq!(shop.sends.load(SeqCst), 10, "each is of 120");
    }
    assert_eq!(Ledger::open(dir.path()).unwrap().fsck(|_| {}).map(|checked| checked.effects), Ok(40));
}
