//! Whatever fails: one send at most, none without its grant, nothing acknowledged lost, and a pack that verifies.
//!
//! `SENDONCE_SEEDS=100000` tries that many random histories.

use crate::disk::{Dice, Fault, LOG, NOTE};
use crate::world::Act::{self, Approve, Deny, Erase, JumpMinutes, Race, Run};
use crate::world::{Rival, World};

const STORY: [Act; 8] = [Run(0), Run(1), Approve(1), Run(1), Erase(1), Run(3), Approve(3), Race(3, Rival::Denies)];

fn random_acts(dice: &mut Dice) -> Vec<Act> {
    let acts = |_| {
        let (number, minutes) = (dice.below(6), dice.pick(&[-90, -1, 30, 61]));
        let race = Race(number, dice.pick(&[Rival::Commits, Rival::Denies, Rival::Cancels, Rival::OutlastsTheGrant]));
        match dice.below(9) {
            8 => vec![Run(number), Erase(number)],
            0 => vec![Deny(number), Run(number)],
            1 => vec![JumpMinutes(minutes)],
            2 => vec![Run(number | 1), Approve(number | 1)],
            3 | 4 => vec![Run(number | 1), Approve(number | 1), race],
            5 => vec![race],
            _ => vec![Run(number)],
        }
    };
    (0..3).flat_map(acts).collect()
}

async fn random_history(seed: u64, world: &World) -> sendonce_core::Result<Vec<String>> {
    let mut dice = Dice::new(!seed);
    for _ in 0..4 {
        world.computer.lock().fault = Some((dice.below(20), dice.pick(&Fault::ALL)));
        world.live(&random_acts(&mut dice)).await;
    }
    world.computer.lock().cut_power();
    world.judge().await
}

#[tokio::test]
async fn random_faults_races_and_clock_jumps_break_no_promise() {
    let seeds = std::env::var("SENDONCE_SEEDS").map_or(150, |seeds| seeds.parse().unwrap());
    let (mut sends, mut struck) = (0, 0);
    for seed in 0..seeds {
        let world = World::new(seed);
        assert_eq!(random_history(seed, &world).await, Ok(vec![]), "seed {seed}");
        sends += world.witness.lock().sends.len() as u64;
        struck += world.computer.lock().struck as u64;
    }
    assert!(sends > 2 * seeds && struck > seeds, "too tame: {sends} sends and {struck} faults");
}

#[tokio::test]
async fn each_fault_at_every_write_and_sync_breaks_no_promise() {
    for fault in Fault::ALL {
        for after in 0.. {
            let world = World::new(after as u64);
            world.computer.lock().fault = Some((after, fault));
            world.live(&STORY).await;
            if world.computer.lock().struck == 0 {
                assert!(after > 20, "the story has only {after} writes and syncs");
                break;
            }
            world.live(&STORY).await;
            world.computer.lock().cut_power();
            assert_eq!(world.judge().await, Ok(vec![]), "{fault:?} after {after}");
        }
    }
}

#[tokio::test]
async fn the_simulator_catches_a_lease_that_is_not_synced() {
    for seed in 0..100 {
        let world = World::new(seed);
        world.computer.lock().sync_does_nothing = true;
        let _ = random_history(seed, &world).await;
        if world.witness.lock().broken.iter().any(|promise| promise.starts_with("sent twice")) {
            return;
        }
    }
    panic!("no history sent twice");
}

#[tokio::test]
async fn a_flipped_bit_is_reported_or_harmless_and_never_causes_a_second_send() {
    let mut reported = 0;
    for seed in 0..60 {
        let (world, mut dice) = (World::new(seed), Dice::new(seed));
        world.live(&STORY).await;
        {
            let file = &mut world.computer.lock().files[dice.pick(&[LOG, LOG, LOG, LOG, NOTE])];
            let at = dice.below(file.cached.len());
            file.cached[at] ^= 1 << dice.below(8);
        }
        world.live(&STORY).await;
        match world.judge().await {
            Ok(broken) => assert_eq!(broken, [""; 0], "seed {seed}"),
            Err(error) => {
                assert_eq!((&*error.code, &world.witness.lock().broken), ("ledger_damaged", &vec![]), "seed {seed}");
                reported += 1;
            }
        }
    }
    assert!(reported > 20);
}

#[tokio::test]
async fn a_log_cut_short_anywhere_is_damage_and_not_a_fresh_start() {
    let world = World::new(0);
    world.live(&[Run(0)]).await;
    let used = world.start(0).unwrap().ledger.size().unwrap().0;
    world.computer.lock().files[LOG].cached.truncate(used as usize);
    while world.computer.lock().files[LOG].cached.pop().is_some() {
        assert_eq!(world.start(0).err().map(|error| error.code).as_deref(), Some("ledger_damaged"));
    }
}

#[tokio::test]
async fn a_note_that_was_made_anew_outlasts_a_power_cut() {
    for seed in 0..20 {
        let world = World::new(seed);
        world.computer.lock().files[NOTE] = Default::default();
        world.live(&[Run(0)]).await;
        world.computer.lock().fault = Some((2, Fault::PowerCut));
        world.live(&[Run(2)]).await;
        assert_eq!(world.judge().await, Ok(vec![]), "seed {seed}");
    }
}
