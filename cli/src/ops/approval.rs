//! What approvers ask of a host. They get a text, sign it where their key is, and hand in the signature.

use std::time::Duration;

use schemars::JsonSchema;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::policy::Policy;
use sendonce_core::signature::Proof;
use sendonce_ledger::EffectView;
use serde::{Deserialize, Serialize};

use super::{entries, operation};

entries!(Statement, Grant, Denial, Deny, ShowPolicy, ChangePolicy);

/// Gives the exact text whose signature approves an effect.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub id: EffectId,
    pub expires_ms: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ToSign {
    pub statement: String,
}

operation!(Statement, "approval.statement", Operators, async |this, call| -> ToSign {
    Ok(ToSign { statement: call.host.ledger.statement(&this.id, Duration::from_millis(this.expires_ms))? })
});

/// A statement's bytes as they were signed, with the signature.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    pub id: EffectId,
    pub statement: Vec<u8>,
    pub proof: Proof,
}

/// Records a grant.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Grant(pub Signature);

operation!(Grant, "approval.grant", Operators, async |Grant(this), call| -> EffectView {
    call.host.ledger.grant(&this.id, &this.statement, &this.proof)?;
    call.host.ledger.show(&this.id)
});

/// Gives the exact text whose signature denies an effect.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Denial {
    pub id: EffectId,
    pub reason: String,
}

operation!(Denial, "approval.denial", Operators, async |this, call| -> ToSign {
    Ok(ToSign { statement: call.host.ledger.denial(&this.id, &this.reason)? })
});

/// Records a denial, which also withdraws any unused grant.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Deny(pub Signature);

operation!(Deny, "approval.deny", Operators, async |Deny(this), call| -> EffectView {
    call.host.ledger.deny(&this.id, &this.statement, &this.proof)?;
    call.host.ledger.show(&this.id)
});

/// Shows what the policy lets through.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ShowPolicy {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct PolicyView {
    pub ledger: RecordId,
    pub version: u32,
    #[serde(flatten)]
    pub policy: Policy,
}

operation!(ShowPolicy, "policy.show", Agents, async |_, call| -> PolicyView {
    let shared = call.host.ledger.shared()?;
    Ok(PolicyView { ledger: shared.ledger, version: shared.version, policy: shared.policy.clone() })
});

/// Replaces the policy. Once there is an approver, that takes one's signature of the change.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangePolicy {
    pub policy: Policy,
    pub proof: Option<Proof>,
}

operation!(ChangePolicy, "policy.change", Operators, async |this, call| -> PolicyView {
    call.host.ledger.change_policy(&this.policy, this.proof.as_ref())?;
    ShowPolicy {}.perform(call).await
});
