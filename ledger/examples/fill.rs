//! Makes a ledger of finished `http` effects through the real engine, for benchmarks. Nothing is sent.
//!
//! `fill DIR COUNT ORIGIN [signed]` names them `fill-0`, `fill-1`, …, and lets later writes to `ORIGIN/allowed` pass.

#[path = "../../core/tests/promises/people.rs"]
mod people;
#[path = "../tests/engine/shop.rs"]
mod shop;

use std::error::Error;
use std::path::Path;
use std::sync::atomic::Ordering;

use futures::{StreamExt, TryStreamExt};
use sendonce_ledger::Ledger;

/// Enough to make each sync serve many, and few enough for the usual limit on open files.
const AT_ONCE: usize = 200;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (dir, count, origin, signed) = match &arguments[..] {
        [dir, count, origin] => (dir, count.parse()?, origin, false),
        [dir, count, origin, mode] if mode == "signed" => (dir, count.parse()?, origin, true),
        _ => return Err("usage: fill DIR COUNT ORIGIN [signed]".into()),
    };
    let (ana, shop) = (people::Person::named("ana"), shop::Shop::default());
    let ledger = Ledger::create(Path::new(dir), ana.policy(origin))?;
    let url = format!("{origin}/{}", if signed { "signed" } else { "allowed" });
    let pay = async |number: usize| {
        let payment = shop::payment(&format!("fill-{number}"), &url);
        if signed {
            shop.run(&ledger, &payment).await?;
            shop::approve(&ledger, &payment.spec.id, &ana)?;
        }
        shop.run(&ledger, &payment).await.map(drop)
    };
    futures::stream::iter(0..count).map(pay).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    assert_eq!(shop.sends.load(Ordering::Relaxed), count);
    Ok(())
}
