//! The approver's commands: `statement`, `approve`, `deny`, `settle` and `erase`.

use std::path::{Path, PathBuf};

use sendonce_core::batch::MOST_MEMBERS;
use sendonce_core::effect::Stage;
use sendonce_core::id::EffectId;
use sendonce_core::signature::{Namespace, Proof, stranger};
use sendonce_core::statement::Act;
use sendonce_core::{Error, Result};

use super::{Context, milliseconds};
use crate::files;
use crate::keys::Signer;
use crate::ops::approval::{ActStatement, Grant, SignedAct, Statement, ToSign};
use crate::output::{Present, count, tell};

const LARGEST_STATEMENT: usize = 128 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Prints the exact text that approves effects when it is signed.
    Statement(Choice),
    /// Shows a statement, asks, and signs it; or takes a signature made elsewhere.
    #[command(group(clap::ArgGroup::new("how").required(true).args(["key", "signature"])))]
    Approve {
        #[command(flatten)]
        choice: Choice,
        #[command(flatten)]
        key: KeyOptions,
        /// What `sendonce statement` printed for the same effects.
        #[arg(long, value_name = "FILE", requires = "signature")]
        statement: Option<PathBuf>,
        /// What `ssh-keygen -Y sign -n sendonce-grant` made of it.
        #[arg(long, value_name = "FILE", requires = "statement", conflicts_with = "expires")]
        signature: Option<PathBuf>,
    },
    /// Refuses an effect for good, or withdraws its unused grant.
    Deny(Reasoned),
    /// Records your word on whether an effect with a doubtful outcome happened. Nothing is sent either way.
    #[command(group(clap::ArgGroup::new("finding").required(true).args(["happened", "did_not_happen"])))]
    Settle {
        #[command(flatten)]
        reasoned: Reasoned,
        #[arg(long)]
        happened: bool,
        #[arg(long)]
        did_not_happen: bool,
    },
    /// Destroys an effect's content for good. Its proofs stay valid, and its id never runs again.
    ///
    /// Copies stay: earlier packs and backups, Python's checkpoints and sessions, and AppSpace checkpoints.
    Erase(Reasoned),
}

#[derive(clap::Args)]
pub struct Choice {
    /// Several share one statement and one signature.
    #[arg(value_name = "ID", required_unless_present = "waiting", conflicts_with = "waiting")]
    ids: Vec<EffectId>,
    /// Every effect that waits for approval.
    #[arg(long)]
    waiting: bool,
    /// Leave this one out.
    #[arg(long, value_name = "ID")]
    except: Vec<EffectId>,
    /// How long the grant lasts, at most 24h.
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = milliseconds)]
    expires: u64,
}

#[derive(clap::Args)]
pub struct Reasoned {
    id: EffectId,
    #[command(flatten)]
    key: KeyOptions,
    /// Why. Agents and auditors will read it.
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// Only print the text to sign elsewhere, with `ssh-keygen -Y sign`.
    #[arg(long, conflicts_with_all = ["key", "signature"])]
    print: bool,
    /// The signature of what --print gave for the same reason.
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    signature: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct KeyOptions {
    /// An approver's private key, or the public half of one that ssh-agent holds.
    #[arg(long, value_name = "PRIVATE_KEY")]
    key: Option<PathBuf>,
    /// Sign without asking.
    #[arg(long, short)]
    yes: bool,
}

impl KeyOptions {
    pub fn is_given(&self) -> bool {
        self.key.is_some()
    }

    /// Refuses a key that is no approver's, before its holder reads a statement or types a passphrase for nothing.
    pub fn check(&self, context: &Context) -> Result<()> {
        let Some(key) = self.key.as_deref().map(Signer::load).transpose()?.and_then(|signer| signer.public()) else {
            return Ok(());
        };
        context.host()?.ledger.shared()?.policy.approver_with(&key).map(drop).ok_or_else(|| stranger(&key))
    }

    /// Shows the text, asks, and signs exactly that.
    pub fn sign(&self, namespace: Namespace, ToSign { statement, warnings }: &ToSign) -> Result<Proof> {
        let hint = "Pass --key with an approver's private key.";
        let key =
            self.key.as_ref().ok_or_else(|| Error::new("bad_usage", "this takes an approver's signature", hint))?;
        let signer = Signer::load(key)?;
        tell(statement.lines().chain([""]));
        warn(warnings);
        if !self.yes {
            eprint!("Sign this? [y/N] ");
            let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
            if !["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
                return Err(Error::new("not_signed", "nothing was signed", "Answer y to sign, or pass --yes."));
            }
        }
        signer.sign(namespace, statement)
    }
}

fn warn(warnings: &[String]) {
    tell(warnings.iter().map(|warning| format!("Warning: {warning}")));
}

/// A signature that was made elsewhere.
pub fn proof(path: &Path) -> Result<Proof> {
    files::read_text(path, files::SMALL).map(Proof::from_file)
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Statement(choice) => {
                let text = context.call(Statement { ids: choice.ids(context)?, expires_ms: choice.expires }).await?;
                warn(&text.warnings);
                Ok(context.output.print(&text))
            }
            Self::Approve { choice, key, statement, signature } => {
                key.check(context)?;
                let ids = choice.ids(context)?;
                let (statement, proof) = match statement.zip(signature) {
                    Some((statement, signature)) => (files::read(&statement, LARGEST_STATEMENT)?, proof(&signature)?),
                    None => {
                        let text = context.call(Statement { ids: ids.clone(), expires_ms: choice.expires }).await?;
                        (text.statement.clone().into(), key.sign(Namespace::Grant, &text)?)
                    }
                };
                let granted = context.call(Grant { ids, statement, proof }).await?;
                Ok(match &granted.effects[..] {
                    [effect] if choice.ids.len() == 1 => context.output.print(effect),
                    all => context.output.print_as(&granted, || {
                        vec![format!("Signed for {}. Next: run them again.", count(all.len(), "effect"))]
                    }),
                })
            }
            Self::Deny(reasoned) => reasoned.sign(Act::Deny, context).await,
            Self::Settle { reasoned, happened: true, .. } => reasoned.sign(Act::Happened, context).await,
            Self::Settle { reasoned, .. } => reasoned.sign(Act::DidNotHappen, context).await,
            Self::Erase(reasoned) => reasoned.sign(Act::Erase, context).await,
        }
    }
}

impl Choice {
    fn ids(&self, context: &Context) -> Result<Vec<EffectId>> {
        let mut ids = self.ids.clone();
        if self.waiting {
            let waiting = context.host()?.ledger.list(Some(Stage::WaitingApproval), None, MOST_MEMBERS)?;
            ids = waiting.effects.into_iter().map(|effect| effect.id).collect();
        }
        // A mistyped id here would get the very effect signed that was meant to be left out.
        if let Some(stray) = self.except.iter().find(|id| !ids.contains(id)) {
            return Err(Error::new(
                "bad_usage",
                format!("--except names {stray}, which is not among them"),
                "Check the id.",
            ));
        }
        ids.retain(|id| !self.except.contains(id));
        if ids.is_empty() {
            Err(Error::new("nothing_waits", "no effect is left to sign for", "`sendonce list` shows them all."))
        } else {
            Ok(ids)
        }
    }
}

impl Reasoned {
    async fn sign(self, act: Act, context: &Context) -> Result<u8> {
        self.key.check(context)?;
        let text = context.call(ActStatement { act, id: self.id.clone(), reason: self.reason }).await?;
        if self.print {
            warn(&text.warnings);
            tell([format!("Sign it with: ssh-keygen -Y sign -n {} -f PRIVATE_KEY FILE", act.namespace().as_str())]);
            return Ok(context.output.print(&text));
        }
        let proof = self.signature.as_deref().map_or_else(|| self.key.sign(act.namespace(), &text), proof)?;
        Ok(context
            .output
            .print(&context.call(SignedAct { act, id: self.id, statement: text.statement.into(), proof }).await?))
    }
}

impl Present for ToSign {
    fn lines(&self) -> Vec<String> {
        self.statement.lines().map(Into::into).collect()
    }
}
