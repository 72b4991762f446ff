//! What approvers ask of a host. They get a text, sign it where their key is, and hand in the signature.

use std::collections::HashMap;
use std::time::Duration;

use schemars::JsonSchema;
use sendonce_core::Result;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::policy::Policy;
use sendonce_core::signature::Proof;
use sendonce_core::statement::Act;
use sendonce_ledger::{EffectView, Ledger, Listing};
use serde::{Deserialize, Serialize};

use super::{entries, operation};

entries!(Statement, Grant, ActStatement, SignedAct, ShowPolicy, ChangePolicy);

const OUT_OF_REACH: &str = "Erasure does not reach copies of the content: packs and backups made earlier, Python's \
    checkpoints and sessions, AppSpace checkpoints, or the server.";

/// Gives the exact text whose signature approves one effect, or many at once.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Statement {
    pub ids: Vec<EffectId>,
    pub expires_ms: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ToSign {
    pub statement: String,
    /// Advice that changes with time, and so is not part of what is signed.
    pub warnings: Vec<String>,
}

operation!(Statement, "approval.statement", Operators, async |Statement { ids, expires_ms }, call| -> ToSign {
    let ledger = &call.host.ledger;
    let statement = ledger.statement(&ids, Duration::from_millis(expires_ms))?;
    Ok(ToSign { statement, warnings: warnings(ledger, &ids, true)? })
});

/// What an approver should know beside the statement of these effects. `named` starts each with its effect's id.
pub fn warnings(ledger: &Ledger, ids: &[EffectId], named: bool) -> Result<Vec<String>> {
    let (mut warnings, mut requests) = (Vec::new(), HashMap::new());
    for id in ids {
        let twin = requests.insert(ledger.effect(id)?.rehearsed.map(|it| it.fingerprint), id);
        let twin = twin.map(|twin| format!("Its request equals that of {twin}, and both would leave."));
        let own = twin.into_iter().chain(ledger.warnings(id)?);
        warnings.extend(own.map(|warning| if named { format!("{id}: {warning}") } else { warning }));
    }
    Ok(warnings)
}

/// Records a grant for each effect of a signed statement.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub ids: Vec<EffectId>,
    /// The text that was signed, or its bytes.
    #[serde(with = "serde_bytes")]
    #[schemars(with = "String")]
    pub statement: Vec<u8>,
    pub proof: Proof,
}

operation!(Grant, "approval.grant", Operators, async |Grant { ids, statement, proof }, call| -> Listing {
    call.host.ledger.grant(&ids, &statement, &proof)?;
    Ok(Listing { effects: ids.iter().map(|id| call.host.ledger.show(id)).collect::<Result<_>>()?, earlier: None })
});

/// Gives the exact text whose signature denies an effect, erases it, or says whether it happened.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ActStatement {
    pub act: Act,
    pub id: EffectId,
    pub reason: String,
}

operation!(ActStatement, "approval.act_statement", Operators, async |this, call| -> ToSign {
    let statement = call.host.ledger.act_statement(this.act, &this.id, &this.reason)?;
    Ok(ToSign { statement, warnings: (this.act == Act::Erase).then(|| OUT_OF_REACH.into()).into_iter().collect() })
});

/// Records a signed denial, erasure or finding.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignedAct {
    pub act: Act,
    pub id: EffectId,
    /// The bytes that were signed.
    pub statement: Vec<u8>,
    pub proof: Proof,
}

operation!(SignedAct, "approval.act", Operators, async |this, call| -> EffectView {
    call.host.ledger.act(this.act, &this.id, &this.statement, &this.proof)?;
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

/// Replaces the policy. Once there is an approver, that takes signatures of the change.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangePolicy {
    pub policy: Policy,
    pub proofs: Vec<Proof>,
}

operation!(ChangePolicy, "policy.change", Operators, async |this, call| -> PolicyView {
    call.host.ledger.change_policy(&this.policy, &this.proofs)?;
    ShowPolicy {}.perform(call).await
});
