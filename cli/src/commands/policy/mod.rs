//! `init` and `policy`.

mod parts;

use std::path::PathBuf;

use sendonce_core::id::Time;
use sendonce_core::policy::{Hold, Policy};
use sendonce_core::signature::{Namespace, Proof};
use sendonce_core::{Result, statement};
use sendonce_ledger::{Address, Ledger};

use self::parts::Parts;
use super::Context;
use super::approve::{KeyOptions, proof};
use crate::ops::approval::{ChangePolicy, PolicyView, ShowPolicy, ToSign};
use crate::output::Present;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Makes a ledger.
    Init {
        #[command(flatten)]
        parts: Parts,
        /// Keep the records in PostgreSQL, where several hosts can share them.
        #[arg(long, value_name = "postgres://…", env = "SENDONCE_STORE", hide_env_values = true)]
        store: Option<String>,
    },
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
    Remove {
        #[command(flatten)]
        change: Change,
        /// Lift the hold that `restore` put on allow rules.
        #[arg(long)]
        hold: bool,
    },
}

#[derive(clap::Args)]
pub struct Change {
    #[command(flatten)]
    parts: Parts,
    #[command(flatten)]
    signing: Signing,
}

/// How a change of policy gets its signatures.
#[derive(clap::Args)]
pub struct Signing {
    #[command(flatten)]
    key: KeyOptions,
    /// Only print the text to sign, for `ssh-keygen -Y sign -n sendonce-policy`.
    #[arg(long, conflicts_with_all = ["key", "signature"])]
    print: bool,
    /// Another approver's signature of that text.
    #[arg(long, value_name = "FILE")]
    signature: Vec<PathBuf>,
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let view = match self {
            Self::Init { parts, store } => {
                let policy = Policy::default().with(&parts.read(false)?)?;
                match store.map(|url| Address::new(&url, &policy.certificates)).transpose()? {
                    Some(store) => Ledger::create_in(&context.dir, policy, &store)?,
                    None => Ledger::create(&context.dir, policy)?,
                };
                let view = context.call(ShowPolicy {}).await?;
                let made = format!("Made a ledger in {}.", context.dir.display());
                return Ok(context
                    .output
                    .print_as(&view, || [vec![made], view.lines(), vec![next(&view.policy)]].concat()));
            }
            Self::Policy(Action::Show) => Some(context.call(ShowPolicy {}).await?),
            Self::Policy(Action::Add(Change { parts, signing })) => {
                signing.change(context, |old| old.with(&parts.read(false)?)).await?
            }
            Self::Policy(Action::Remove { change: Change { parts, signing }, hold }) => {
                let less = Policy { hold: hold.then_some(Hold { from: Time(0), to: Time(0) }), ..parts.read(true)? };
                signing.change(context, |old| old.without(&less)).await?
            }
        };
        Ok(view.map_or(0, |view| context.output.print(&view)))
    }
}

impl Signing {
    /// `None` if it only printed the text.
    pub async fn change(
        &self,
        context: &Context,
        edit: impl FnOnce(&Policy) -> Result<Policy>,
    ) -> Result<Option<PolicyView>> {
        let shared = context.host()?.ledger.shared()?;
        let policy = edit(&shared.policy)?;
        let text = ToSign { statement: statement::policy_change(&shared, &policy), warnings: Vec::new() };
        let is_new = policy != shared.policy;
        match self.proofs(context, &text, is_new && !shared.policy.approvers.is_empty())? {
            Some(proofs) if is_new => context.call(ChangePolicy { policy, proofs }).await.map(Some),
            Some(_) => context.call(ShowPolicy {}).await.map(Some),
            None => Ok(None),
        }
    }

    /// The signatures of a text that loosens or changes policy. `None` if it only printed the text.
    pub fn proofs(&self, context: &Context, text: &ToSign, needed: bool) -> Result<Option<Vec<Proof>>> {
        if self.print {
            context.output.print(text);
            return Ok(None);
        }
        let mut proofs = self.signature.iter().map(|path| proof(path)).collect::<Result<Vec<_>>>()?;
        if needed && (self.key.is_given() || proofs.is_empty()) {
            self.key.check(context)?;
            proofs.push(self.key.sign(Namespace::Policy, text)?);
        }
        Ok(Some(proofs))
    }
}

fn next(policy: &Policy) -> String {
    match (policy.origins.is_empty() && policy.rules.is_empty(), policy.approvers.is_empty()) {
        (true, _) => "Everything is denied so far. Next: sendonce policy add --origin URL",
        (_, true) => "Nobody can approve yet. Next: sendonce policy add --approver NAME=PUBKEY_FILE",
        _ => "Next: sendonce run FILE",
    }
    .into()
}

impl Present for PolicyView {
    fn lines(&self) -> Vec<String> {
        let parts = self.policy.lines().into_iter().map(|line| format!("  {line}"));
        [format!("Policy, version {}:", self.version)].into_iter().chain(parts).collect()
    }
}
