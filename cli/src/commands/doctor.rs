//! `doctor`: checks each part of the set-up, and says how to fix what is wrong.

use std::os::unix::fs::PermissionsExt;

use sendonce_actuators::browser::Browser;
use sendonce_actuators::web::Session;
use sendonce_core::capability::parse_url;
use sendonce_core::{Error, Result};
use serde::Serialize;

use super::Context;
use crate::host::Host;
use crate::output::{Present, count};

#[derive(Default, Serialize)]
struct Diagnosis {
    ok: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    ok: bool,
    detail: String,
    fix: Option<String>,
}

impl Diagnosis {
    fn add(&mut self, name: impl Into<String>, result: Result<String>) {
        let (ok, name) = (result.is_ok(), name.into());
        let (detail, fix) = result.map_or_else(|error| (error.message, Some(error.hint)), |detail| (detail, None));
        self.checks.push(Check { name, ok, detail, fix });
    }
}

pub async fn run(context: &Context) -> u8 {
    let mut diagnosis = Diagnosis::default();
    let host = context.host();
    diagnosis.add("ledger", host.clone().and_then(|host| examine(host)));
    match host {
        Ok(host) => {
            if let Err(error) = examine_policy(host, &mut diagnosis) {
                diagnosis.add("policy", Err(error));
            }
            diagnosis.add("chromium", open_a_page(host).await);
        }
        Err(_) => diagnosis.add("chromium", Browser::find().map(|path| path.display().to_string())),
    }
    for (name, result) in super::desktop::diagnose(context) {
        diagnosis.add(name, result);
    }
    diagnosis.ok = diagnosis.checks.iter().all(|check| check.ok);
    context.output.print(&diagnosis);
    (!diagnosis.ok).into()
}

fn examine(host: &Host) -> Result<String> {
    let dir = host.ledger.dir();
    let is_private = |name: &&str| dir.join(name).metadata().is_ok_and(|about| about.permissions().mode() & 0o077 == 0);
    match ["log", "host.key"].iter().find(|name| !is_private(name)) {
        Some(name) => Err(Error::new(
            "exposed",
            format!("other users can open its {name}"),
            format!("chmod -R go= {}", dir.display()),
        )),
        None => Ok(dir.display().to_string()),
    }
}

fn examine_policy(host: &Host, diagnosis: &mut Diagnosis) -> Result<()> {
    let shared = host.ledger.shared()?;
    let (policy, secrets) = (&shared.policy, host.web.means(&shared)?.secrets);
    let some = |number: usize, noun: &str, option: &str| match number {
        0 => Err(Error::new("none", format!("the policy has no {noun}"), format!("sendonce policy add {option}"))),
        _ => Ok(count(number, noun)),
    };
    diagnosis.add(
        "origins",
        some(policy.origins.len() + policy.rules.len(), "origin or rule", "--origin URL")
            .map(|_| format!("{}, {}", count(policy.origins.len(), "origin"), count(policy.rules.len(), "rule"))),
    );
    diagnosis.add("approvers", some(policy.approvers.len(), "approver", "--approver NAME=PUBKEY_FILE"));
    let is_a_site = |origin: &&String| !origin.starts_with("desktop:");
    for (name, origin) in policy.secrets.iter().filter_map(|(name, to)| Some((name, to.iter().find(is_a_site)?))) {
        diagnosis.add(format!("secret {name}"), secrets.value(name, &parse_url(origin)?).map(|_| "set".into()));
    }
    Ok(())
}

async fn open_a_page(host: &Host) -> Result<String> {
    Session::new(&host.web, &host.ledger, &[])?.open_page().await?;
    Ok(format!("{} opens a page behind the gate", Browser::find()?.display()))
}

impl Present for Diagnosis {
    fn lines(&self) -> Vec<String> {
        let lines = |check: &Check| {
            let line = format!("{}  {}: {}", if check.ok { "ok  " } else { "FAIL" }, check.name, check.detail);
            [Some(line), check.fix.as_ref().map(|fix| format!("      {fix}"))]
        };
        self.checks.iter().flat_map(lines).flatten().collect()
    }
}
