//! `approver invite` and `approver revoke`.

use std::time::Duration;

use sendonce_core::capability::Pattern;
use sendonce_core::id::Time;
use sendonce_core::policy::{Approver, Invitation, Limit, Policy};
use sendonce_core::signature::{Bytes, Passkey};
use sendonce_core::{Error, Result, text};
use serde::Serialize;
use ssh_key::private::Ed25519Keypair;

use super::address::Address;
use crate::commands::policy::Signing;
use crate::commands::{Context, milliseconds};
use crate::output::{Present, tell};

const LONGEST: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(clap::Subcommand)]
pub enum Action {
    /// Prints a link that enrols one passkey for a new or a present approver. It is a change of policy.
    Invite(Invite),
    /// Takes away an approver's passkeys and invitation, and leaves their SSH keys.
    Revoke {
        name: String,
        #[command(flatten)]
        signing: Signing,
    },
}

#[derive(clap::Args)]
pub struct Invite {
    name: String,
    /// The inbox's address. [default: that of the inbox started last]
    #[arg(long, value_name = "URL")]
    url: Option<Address>,
    /// How long the link works, at most 7days.
    #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = milliseconds)]
    expires: u64,
    /// They may see and sign only requests that match.
    #[arg(long, value_name = "PATTERN")]
    limit: Vec<String>,
    /// The link that came with --print, once the others have signed its text.
    #[arg(long, value_name = "LINK", conflicts_with_all = ["url", "expires"])]
    link: Option<String>,
    #[command(flatten)]
    signing: Signing,
}

#[derive(Serialize)]
struct Invited {
    name: String,
    url: String,
    expires: Time,
}

/// What a link carries. The secret is in its fragment, which a browser sends to no server.
struct Link {
    address: Address,
    key: Ed25519Keypair,
    until: Time,
}

impl Link {
    fn parse(link: &str) -> Option<Self> {
        let (address, fragment) = link.split_once("#invite=")?;
        let [_, secret, until] = fragment.split('.').collect::<Vec<_>>()[..] else { return None };
        let key = Ed25519Keypair::from_seed(&secret.parse::<Bytes>().ok()?.0.try_into().ok()?);
        Some(Self { address: address.parse().ok()?, key, until: Time(until.parse().ok()?) })
    }

    fn public(&self) -> Bytes {
        Bytes(self.key.public.0.into())
    }

    fn text(&self) -> String {
        let secret = Bytes(self.key.private.to_bytes().into());
        format!("{}#invite={}.{secret}.{}", self.address, self.public(), self.until.0)
    }
}

impl Action {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Invite(invite) => invite.run(context).await,
            Self::Revoke { name, signing } => {
                let view = signing.change(context, |old| old.without(&passkeys_of(old, &name)?)).await?;
                Ok(view.map_or(0, |view| context.output.print(&view)))
            }
        }
    }
}

impl Invite {
    async fn run(self, context: &Context) -> Result<u8> {
        let (link, name) = (self.link(context)?, self.name);
        if name.trim().is_empty() || name.len() > 100 || name.contains(|c| text::is_invisible(c) || c == '=') {
            let message = format!("{} cannot be a name", text::quote(&text::clip(&name)));
            return Err(Error::new("bad_usage", message, "Use up to 100 visible characters, and no `=`."));
        }
        let limit = |pattern| Ok(Limit { approver: name.clone(), pattern: Pattern::try_from(pattern)? });
        let more = Policy {
            invitations: vec![Invitation { name: name.clone(), key: link.public(), until: link.until }],
            limits: self.limit.into_iter().map(limit).collect::<Result<_>>()?,
            ..Policy::default()
        };
        if self.signing.change(context, |old| old.with(&more)).await?.is_none() {
            tell(["Keep this to yourself, and pass it with the signatures:".into(), format!("--link {}", link.text())]);
            return Ok(0);
        }
        Ok(context.output.print(&Invited { name, url: link.text(), expires: link.until }))
    }

    fn link(&self, context: &Context) -> Result<Link> {
        if let Some(link) = &self.link {
            let hint = "Give the whole link that came with --print.";
            return Link::parse(link).ok_or_else(|| Error::new("bad_usage", "--link is no invitation", hint));
        }
        let (ledger, lasting) = (&context.host()?.ledger, Duration::from_millis(self.expires));
        if lasting.is_zero() || lasting > LONGEST {
            let message = "an invitation lasts more than 0 s and at most 7 days";
            return Err(Error::new("bad_duration", message, "Try --expires 24h."));
        }
        Ok(Link {
            address: self.url.clone().unwrap_or_else(|| Address::latest(ledger.dir())),
            key: Ed25519Keypair::from_seed(&sendonce_ledger::random()),
            until: ledger.now() + lasting,
        })
    }
}

fn passkeys_of(policy: &Policy, name: &str) -> Result<Policy> {
    let is_theirs = |approver: &&Approver| approver.name == name && Passkey::parse(&approver.key).is_some();
    let theirs = Policy {
        approvers: policy.approvers.iter().filter(is_theirs).cloned().collect(),
        invitations: policy.invitations.iter().filter(|invitation| invitation.name == name).cloned().collect(),
        ..Policy::default()
    };
    if theirs == Policy::default() {
        let message = format!("{} has no passkey and no invitation", text::word(name));
        return Err(Error::new("bad_policy", message, "`sendonce policy show` lists who has."));
    }
    Ok(theirs)
}

impl Present for Invited {
    fn lines(&self) -> Vec<String> {
        let Self { name, url, expires } = self;
        vec![format!("Give this link to {name} and nobody else. It enrols one passkey, until {expires}:"), url.clone()]
    }
}
