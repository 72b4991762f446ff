//! The approver's commands: `statement`, `approve` and `deny`.

use std::path::PathBuf;

use sendonce_core::id::EffectId;
use sendonce_core::signature::{Namespace, Proof};
use sendonce_core::{Error, Result};

use super::{Context, milliseconds};
use crate::files;
use crate::keys::Signer;
use crate::ops::approval::{Denial, Deny, Grant, Signature, Statement, ToSign};
use crate::output::{Present, tell};

const LARGEST_STATEMENT: usize = 128 << 20;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Prints the exact text that approves an effect when it is signed.
    Statement {
        id: EffectId,
        /// How long the grant lasts, at most 24h.
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = milliseconds)]
        expires: u64,
    },
    /// Shows an effect's statement, asks, and signs it; or takes a signature made elsewhere.
    #[command(group(clap::ArgGroup::new("how").required(true).args(["key", "signature"])))]
    Approve {
        id: EffectId,
        #[command(flatten)]
        key: KeyOptions,
        /// How long the grant lasts, at most 24h.
        #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = milliseconds, conflicts_with = "signature")]
        expires: u64,
        /// What `sendonce statement` printed.
        #[arg(long, value_name = "FILE", requires = "signature")]
        statement: Option<PathBuf>,
        /// What `ssh-keygen -Y sign -n sendonce-grant` made of it.
        #[arg(long, value_name = "FILE", requires = "statement")]
        signature: Option<PathBuf>,
    },
    /// Refuses an effect for good, or withdraws its unused grant.
    Deny {
        id: EffectId,
        #[command(flatten)]
        key: KeyOptions,
        /// Why. The agent and auditors will read it.
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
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
    /// Shows the text, asks, and signs exactly that.
    pub fn sign(&self, namespace: Namespace, text: &str) -> Result<Proof> {
        let hint = "Pass --key with an approver's private key.";
        let key =
            self.key.as_ref().ok_or_else(|| Error::new("bad_usage", "this takes an approver's signature", hint))?;
        let signer = Signer::load(key)?;
        // With nobody to read it, a long text is only noise.
        if !self.yes || std::io::IsTerminal::is_terminal(&std::io::stderr()) {
            tell(text.lines().chain([""]));
        }
        if !self.yes {
            eprint!("Sign this? [y/N] ");
            let answer = std::io::stdin().lines().next().and_then(Result::ok).unwrap_or_default();
            if !["y", "yes"].contains(&&*answer.trim().to_lowercase()) {
                return Err(Error::new("not_signed", "nothing was signed", "Answer y to sign, or pass --yes."));
            }
        }
        signer.sign(namespace, text)
    }

    fn signature(&self, id: EffectId, namespace: Namespace, ToSign { statement }: ToSign) -> Result<Signature> {
        Ok(Signature { id, proof: self.sign(namespace, &statement)?, statement: statement.into() })
    }
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        let effect = match self {
            Self::Statement { id, expires } => {
                return Ok(context.output.print(&context.call(Statement { id, expires_ms: expires }).await?));
            }
            Self::Approve { id, statement: Some(statement), signature: Some(signature), .. } => {
                let proof = Proof::Ssh(files::read_text(&signature, files::SMALL)?);
                context
                    .call(Grant(Signature { id, statement: files::read(&statement, LARGEST_STATEMENT)?, proof }))
                    .await?
            }
            Self::Approve { id, key, expires, .. } => {
                let text = context.call(Statement { id: id.clone(), expires_ms: expires }).await?;
                context.call(Grant(key.signature(id, Namespace::Grant, text)?)).await?
            }
            Self::Deny { id, key, reason } => {
                let text = context.call(Denial { id: id.clone(), reason }).await?;
                context.call(Deny(key.signature(id, Namespace::Deny, text)?)).await?
            }
        };
        Ok(context.output.print(&effect))
    }
}

impl Present for ToSign {
    fn lines(&self) -> Vec<String> {
        self.statement.lines().map(Into::into).collect()
    }
}
