//! `init` and `policy`.

use std::path::{Path, PathBuf};

use sendonce_actuators::upstream::Upstream;
use sendonce_core::capability::parse_url;
use sendonce_core::policy::{Approver, Policy};
use sendonce_core::signature::Namespace;
use sendonce_core::{Error, Result, statement, text};
use sendonce_ledger::Ledger;

use super::Context;
use super::approve::KeyOptions;
use crate::ops::approval::{ChangePolicy, PolicyView, ShowPolicy};
use crate::output::Present;
use crate::{files, keys};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Makes a ledger.
    Init(Parts),
    /// Reads or changes the policy.
    #[command(subcommand)]
    Policy(Action),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Prints the policy. Its rules are in order, and the first match wins.
    Show,
    /// Adds to the policy. A rule goes last, or just before the first rule that would hide it.
    Add(Change),
    /// Takes from the policy. A NAME alone stands for all of that approver's keys or that secret's origins.
    Remove(Change),
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    parts: Parts,
    #[command(flatten)]
    key: KeyOptions,
}

#[derive(clap::Args)]
pub struct Parts {
    /// A site to work on: a URL, a host glob, or `public`. Reads pass there, and writes need a grant.
    #[arg(long, value_name = "URL")]
    origin: Vec<String>,
    /// Someone who may sign, with their OpenSSH public key.
    #[arg(long, value_name = "NAME=PUBKEY_FILE")]
    approver: Vec<String>,
    /// An environment variable of the host, and the origin that it may go to.
    #[arg(long, value_name = "NAME=ORIGIN")]
    secret: Vec<String>,
    /// DECISION namespace:action:scope, where DECISION is read, allow, approve or deny.
    #[arg(long, value_name = "RULE")]
    rule: Vec<String>,
    /// A certificate authority to trust beside the system's.
    #[arg(long, value_name = "PEM")]
    ca: Vec<PathBuf>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let view = match self {
            Self::Init(parts) => {
                Ledger::create(&context.dir, Policy::default().with(&parts.read(false)?)?)?;
                let view = context.call(ShowPolicy {}).await?;
                let made = format!("Made a ledger in {}.", context.dir.display());
                return Ok(context
                    .output
                    .print_as(&view, || [vec![made], view.lines(), vec![next(&view.policy)]].concat()));
            }
            Self::Policy(Action::Show) => context.call(ShowPolicy {}).await?,
            Self::Policy(Action::Add(Change { parts, key })) => {
                change(context, &key, |old| old.with(&parts.read(false)?)).await?
            }
            Self::Policy(Action::Remove(Change { parts, key })) => {
                change(context, &key, |old| old.without(&parts.read(true)?)).await?
            }
        };
        Ok(context.output.print(&view))
    }
}

pub async fn change(
    context: &Context,
    key: &KeyOptions,
    edit: impl FnOnce(&Policy) -> Result<Policy>,
) -> Result<PolicyView> {
    let shared = context.host()?.ledger.shared()?;
    let policy = edit(&shared.policy)?;
    if policy == shared.policy {
        return context.call(ShowPolicy {}).await;
    }
    let sign = || key.sign(Namespace::Policy, &statement::policy_change(&shared, &policy));
    let proof = (!shared.policy.approvers.is_empty()).then(sign).transpose()?;
    context.call(ChangePolicy { policy, proof }).await
}

fn next(policy: &Policy) -> String {
    match (policy.origins.is_empty() && policy.rules.is_empty(), policy.approvers.is_empty()) {
        (true, _) => "Everything is denied so far. Next: sendonce policy add --origin URL",
        (_, true) => "Nobody can approve yet. Next: sendonce policy add --approver NAME=PUBKEY_FILE",
        _ => "Next: sendonce run FILE",
    }
    .into()
}

impl Parts {
    /// When `removing`, an approver or a secret may be given by name alone.
    fn read(&self, removing: bool) -> Result<Policy> {
        let mut policy = Policy {
            origins: self.origin.iter().map(|origin| origin.clone().try_into()).collect::<Result<_>>()?,
            rules: self.rule.iter().map(|rule| rule.clone().try_into()).collect::<Result<_>>()?,
            certificates: self.ca.iter().map(|path| certificate(path)).collect::<Result<_>>()?,
            ..Policy::default()
        };
        for option in &self.approver {
            let (name, file) = named(option, removing, "--approver NAME=PUBKEY_FILE")?;
            let key = file.map(|file| keys::public(Path::new(file))).transpose()?;
            policy.approvers.push(Approver { name: name.into(), key: key.unwrap_or_default() });
        }
        for option in &self.secret {
            let (name, origin) = named(option, removing, "--secret NAME=ORIGIN")?;
            if let Some(app) =
                origin.filter(|origin| origin.strip_prefix("desktop:").is_some_and(|app| !app.is_empty()))
            {
                policy.secrets.entry(name.into()).or_default().insert(app.into());
                continue;
            }
            // What follows the `=` may be the secret itself, typed by mistake, so it is not repeated.
            let hint = format!("Give the site, as in {name}=https://shop.example. The value stays in the environment.");
            let refuse = || Error::new("bad_secret", format!("the origin of the secret {name} is not a URL"), &hint);
            let origin =
                origin.map(|origin| parse_url(origin).ok().filter(|_| !origin.contains('*')).ok_or_else(refuse));
            let origin = origin.transpose()?.map(|url| url.origin().ascii_serialization());
            policy.secrets.entry(name.into()).or_default().extend(origin);
        }
        Ok(policy)
    }
}

fn named<'a>(option: &'a str, alone: bool, form: &str) -> Result<(&'a str, Option<&'a str>)> {
    let (name, value) = option.split_once('=').map_or((option, None), |(name, value)| (name, Some(value)));
    if name.trim().is_empty() || name.len() > 100 || name.contains(text::is_invisible) || (value.is_none() && !alone) {
        return Err(Error::new(
            "bad_usage",
            format!("{} is not usable", text::quote(&text::clip(name))),
            format!("Write {form}."),
        ));
    }
    Ok((name, value))
}

fn certificate(path: &Path) -> Result<String> {
    let pem = files::read_text(path, files::SMALL)?;
    if pem.contains("PRIVATE KEY") {
        let hint = "Give a file with the certificate alone: the policy is shown to auditors.";
        return Err(Error::new("bad_certificate", format!("{} holds a private key", path.display()), hint));
    }
    Upstream::new(std::slice::from_ref(&pem)).map_err(|error| error.at(path.display()))?;
    Ok(pem)
}

impl Present for PolicyView {
    fn lines(&self) -> Vec<String> {
        let parts = self.policy.lines().into_iter().map(|line| format!("  {line}"));
        [format!("Policy, version {}:", self.version)].into_iter().chain(parts).collect()
    }
}
