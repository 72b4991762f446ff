//! `demo`: the whole story on a built-in shop, with a throwaway ledger and key. Each claim is checked as it is told.

mod shop;

use std::sync::Arc;

use sendonce_actuators::browser::Browser;
use sendonce_core::outcome::Outcome;
use sendonce_core::policy::{Approver, Policy};
use sendonce_core::signature::{Namespace, key_text};
use sendonce_core::verify::{Verdict, Verification};
use sendonce_core::{Error, Result};
use sendonce_ledger::{EffectView, Ledger};
use serde::Serialize;
use ssh_key::PrivateKey;
use ssh_key::private::Ed25519Keypair;

use self::shop::Shop;
use super::Context;
use super::effect::raw;
use super::evidence::Verify;
use crate::files;
use crate::keys::Signer;
use crate::ops::approval::{Grant, Statement};
use crate::ops::effect::Run;
use crate::ops::evidence::{Pack, Trust};
use crate::output::{Present, count, tell};

#[derive(Serialize)]
struct Story {
    browser: bool,
    effects: Vec<EffectView>,
    payments: usize,
    verdict: Verdict,
    changed_pack: Verdict,
}

struct Demo {
    context: Context,
    shop: Arc<Shop>,
    signer: Signer,
    browser: bool,
}

pub async fn run(outer: &Context) -> Result<u8> {
    let (folder, shop) = (tempfile::tempdir().map_err(failed)?, Shop::start().await.map_err(failed)?);
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&sendonce_ledger::random()));
    let approvers = vec![Approver { name: "approver".into(), key: key_text(key.public_key().key_data()) }];
    let context = Context::new(folder.path().join("ledger"), outer.output);
    Ledger::create(
        &context.dir,
        Policy { origins: vec![shop.url.clone().try_into()?], approvers, ..Policy::default() },
    )?;
    let demo = Demo { context, shop, signer: Signer::Plain(key.into()), browser: Browser::find().is_ok() };
    let story = demo.story().await;
    demo.context.close().await;
    Ok(outer
        .output
        .print_as(&story?, || vec![String::new(), "For your own first effect, see `sendonce init --help`.".into()]))
}

impl Demo {
    async fn story(&self) -> Result<Story> {
        let how = if self.browser { "in Chromium" } else { "over http, since Chromium was not found" };
        self.say(&format!("1. An agent rehearses a payment at a built-in shop, {how}."), []);
        self.pay("1042", None, 0).await?;
        self.say("2. The approver reads the captured request, and signs it.", self.approve("1042").await?);
        self.say("3. The agent runs it again. The request leaves.", []);
        self.pay("1042", Some(Outcome::Confirmed), 1).await?;
        self.say("4. The agent runs it a third time, and gets the first result.", []);
        let paid = self.pay("1042", Some(Outcome::Confirmed), 1).await?;

        self.say("5. A second payment is rehearsed and approved. The shop takes it, but its answer is lost.", []);
        self.pay("1043", None, 1).await?;
        self.approve("1043").await?;
        self.shop.lose_answers();
        self.pay("1043", Some(Outcome::OutcomeUnknown), 2).await?;
        self.say("6. The agent retries. A browser would now pay twice.", []);
        let lost = self.pay("1043", Some(Outcome::OutcomeUnknown), 2).await?;

        let [pack, trust] = ["demo.pack", "host.trust"].map(|name| self.context.dir.with_file_name(name));
        self.context.call(Pack { ids: Vec::new(), from: None, to: None, no_content: false, out: pack.clone() }).await?;
        self.context.call(Trust { out: trust.clone() }).await?;
        let verify = Verify { pack, trust: Some(trust), require: None, extends: None };
        let verdict = self.verified("7. An auditor checks the pack, offline.", verify.run()?, Verdict::Verified)?;
        let mut bytes = files::read(&verify.pack, usize::MAX - 1)?;
        let amount =
            bytes.windows(6).rposition(|text| text == b"120.00").ok_or_else(|| failed("the pack has no amount"))?;
        bytes[amount] = b'9';
        files::write_bytes(&verify.pack, &bytes)?;
        let changed_pack =
            self.verified("8. Someone changes 120.00 to 920.00 in the pack.", verify.run()?, Verdict::Rejected)?;
        Ok(Story {
            browser: self.browser,
            effects: vec![paid, lost],
            payments: self.shop.payments(),
            verdict,
            changed_pack,
        })
    }

    async fn pay(&self, invoice: &str, outcome: Option<Outcome>, payments: usize) -> Result<EffectView> {
        let file = if self.browser { include_str!("browser.yaml") } else { include_str!("http.yaml") };
        let params = serde_json::json!({ "shop": self.shop.url, "invoice": invoice, "amount": "120.00" });
        let run = Run { effect: raw(&file), params: Some(raw(&params)), files: Default::default(), wait_ms: 0 };
        let effect = self.context.call(run).await?;
        let standing = effect.lines().swap_remove(0);
        self.show([format!("   {standing}. The shop has {}.", count(self.shop.payments(), "payment"))]);
        if (effect.outcome, self.shop.payments()) == (outcome, payments) {
            return Ok(effect);
        }
        Err(effect.error.unwrap_or_else(|| failed(standing)))
    }

    async fn approve(&self, invoice: &str) -> Result<Vec<String>> {
        let ids = vec![format!("invoice-{invoice}").parse()?];
        let text = self.context.call(Statement { ids: ids.clone(), expires_ms: 600_000 }).await?;
        let proof = self.signer.sign(Namespace::Grant, &text.statement)?;
        self.context.call(Grant { ids, statement: text.statement.clone().into(), proof }).await?;
        Ok(text.lines())
    }

    fn verified(&self, title: &str, verification: Verification, wanted: Verdict) -> Result<Verdict> {
        self.say(title, verification.lines());
        Some(verification.verdict).filter(|verdict| *verdict == wanted).ok_or_else(|| failed("the verdict is wrong"))
    }

    fn say(&self, title: &str, quoted: impl IntoIterator<Item = String>) {
        let quoted = quoted.into_iter().map(|line| format!("   | {line}").trim_end().into());
        self.show([String::new(), title.into()].into_iter().chain(quoted));
    }

    fn show(&self, lines: impl IntoIterator<Item = String>) {
        match self.context.output {
            output if output.json => tell(lines),
            output => drop(output.print_as(&(), || lines.into_iter().collect())),
        }
    }
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new("demo_failed", format!("the demo did not go as told: {why}"), "Run `sendonce doctor`.")
}
