//! Whether the policy lets anything be done, and the host has what it names.

use sendonce_actuators::secrets::Secrets;
use sendonce_core::{Result, text};

use super::{Diagnosis, fault};
use crate::host::Host;
use crate::output::count;

pub fn examine(host: &Host, diagnosis: &mut Diagnosis) -> Result<()> {
    let shared = host.ledger.shared()?;
    let (policy, secrets) = (&shared.policy, host.web.means(&shared)?.secrets);
    let key = if policy.approvers.is_empty() { "" } else { " --key PRIVATE_KEY" };
    let change = |words: &str| format!("sendonce policy {words}{key}");

    let (origins, rules) = (policy.origins.len(), policy.rules.len());
    let reach = match origins + rules {
        0 => Err(fault("the policy has no origin or rule", change("add --origin URL"))),
        _ => Ok(format!("{}, {}", count(origins, "origin"), count(rules, "rule"))),
    };
    diagnosis.require("origins", reach);
    let approvers = match policy.approvers.len() {
        0 => Err(fault("the policy has no approver", change("add --approver NAME=PUBKEY_FILE"))),
        keys => Ok(count(keys, "key")),
    };
    diagnosis.require("approvers", approvers);
    if policy.hold.is_some() {
        let fix = format!("Once no agent will repeat an id from after the backup: {}", change("remove --hold"));
        diagnosis.advise("hold", Err(fault("since a restore, every write needs an approver", fix)));
    }
    for standing in policy.standing.iter().filter(|standing| standing.until <= host.ledger.now()) {
        let remove = change(&format!("remove --standing {}", text::shell(&standing.name)));
        let ended = fault(format!("it ended at {}", standing.until), remove);
        diagnosis.advise(format!("standing grant {}", standing.name), Err(ended));
    }
    for name in policy.secrets.keys() {
        secret(name, &secrets, diagnosis);
    }
    Ok(())
}

fn secret(name: &str, secrets: &Secrets, diagnosis: &mut Diagnosis) {
    let (title, fix) = (format!("secret {name}"), format!("Where the host starts: export {name}=VALUE"));
    // The host uses only a value that it can hide.
    match std::env::var(name).ok().filter(|value| secrets.redact(value) != *value) {
        None => diagnosis.require(title, Err(fault("it is not set to a value of 4 bytes to 16 KiB", fix))),
        Some(value) if value.trim() != value => {
            diagnosis.advise(title, Err(fault("it starts or ends with white space, such as a Windows line end", fix)));
        }
        Some(_) => diagnosis.require(title, Ok("set".into())),
    }
}
