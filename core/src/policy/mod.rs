//! The policy: ordered rules, then defaults.

mod authority;
mod change;
mod hold;
mod invitation;
mod parts;

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::authority::{Amount, Draw, Limit, Quorum, Standing, Used};
pub use self::hold::Hold;
pub use self::invitation::{Enrolment, Invitation};
pub use self::parts::{Approver, Decision, Origin, Rule};
use crate::address::{Reach, is_private};
use crate::capability::{Capability, Fit, Scope};
use crate::request::Request;
use crate::{Error, Result, graphql};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Policy {
    pub origins: Vec<Origin>,
    pub rules: Vec<Rule>,
    pub approvers: Vec<Approver>,
    /// The origins that each secret may go to.
    pub secrets: BTreeMap<String, BTreeSet<String>>,
    /// Extra certificate authorities, in PEM.
    pub certificates: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub quorums: Vec<Quorum>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<Limit>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub standing: Vec<Standing>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub invitations: Vec<Invitation>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
}

/// A decision, and what it rests on.
#[derive(Clone, Debug)]
pub struct Ruling {
    pub decision: Decision,
    pub reach: Reach,
    /// The strictest of the request's capabilities.
    pub capability: Capability,
    pub rule: Option<Rule>,
}

impl Policy {
    pub fn decide(&self, request: &Request) -> Result<Ruling> {
        self.decide_for(request, false)
    }

    /// `subresource` says that a page is loading a part of itself, which it may do from any public address.
    pub fn decide_for(&self, request: &Request, subresource: bool) -> Result<Ruling> {
        let (first, others) = request.capabilities()?;
        let stricter = |one: Ruling, other: Ruling| {
            let reach = if one.reach == other.reach { one.reach } else { Reach::PublicOnly };
            Ruling { reach, ..if other.decision > one.decision { other } else { one } }
        };
        let carries_graphql = others.iter().any(|other| other.namespace == "graphql");
        let rule = |other: Capability| {
            let carrier = (other.namespace == "graphql").then_some(&first);
            self.rule_carried(other, carrier, subresource)
        };
        // A GraphQL request is judged by what it asks, and not as the POST that carries it.
        let own = (!carries_graphql).then(|| first.clone());
        let is_plain_post = others.is_empty() && first.action == "POST";
        let ruling = own.into_iter().chain(others).map(rule).reduce(stricter);
        let ruling = ruling.expect("there is a capability, carried or its own");
        let by_default = is_plain_post && ruling.rule.is_none() && ruling.decision == Decision::Approve;
        Ok(match by_default.then(|| self.rule_for_form(request)).flatten() {
            Some(rule) => Ruling { decision: rule.decision, rule: Some(rule.clone()), ..ruling },
            None => ruling,
        })
    }

    /// Some sites post every form to one address, and a field says which it is. A rule may pass one of those forms.
    fn rule_for_form(&self, request: &Request) -> Option<&Rule> {
        let passes = |rule: &&Rule| rule.decision <= Decision::Stage;
        self.rules.iter().filter(passes).find(|rule| {
            let source = rule.pattern.to_string();
            let field = source.strip_prefix("form:").and_then(|rest| rest.split(':').next());
            field.and_then(|field| request.as_form(field)).is_some_and(|form| rule.pattern.matches(&form, Fit::Exact))
        })
    }

    pub fn rule_on(&self, capability: Capability, subresource: bool) -> Ruling {
        self.rule_carried(capability, None, subresource)
    }

    fn rule_carried(&self, capability: Capability, carrier: Option<&Capability>, subresource: bool) -> Ruling {
        let url = match &capability.scope {
            Scope::Url(url) => Some(url),
            Scope::Name(_) | Scope::Export { .. } => None,
        };
        let named = url.is_some_and(|url| self.origins.iter().any(|origin| origin.names(url)));
        let out_of_a_wildcards_reach = !named && url.is_some_and(is_private);
        let is_query = capability.action == "query";
        // Where nothing says that the server speaks GraphQL, a query is only the request that carries it.
        let unproven = carrier.filter(|_| is_query && !url.is_some_and(graphql::is_endpoint));
        let speaks_for_the_carried = |rule: &Rule| match rule.decision {
            Decision::Deny => true,
            Decision::Read | Decision::Stage => is_query,
            Decision::Allow | Decision::Approve => !is_query || unproven.is_some(),
        };
        let rule = self.rules.iter().find(|rule| {
            let fit = if rule.decision >= Decision::Approve { Fit::Wide } else { Fit::Exact };
            let through_carrier =
                carrier.is_some_and(|it| speaks_for_the_carried(rule) && rule.pattern.matches(it, fit));
            (through_carrier || rule.pattern.matches(&capability, fit))
                && (rule.decision == Decision::Deny || rule.pattern.names_host() || !out_of_a_wildcards_reach)
        });
        let decision = match (rule, url) {
            (Some(rule), _) => self.held_back(rule.decision),
            (None, Some(url)) => self.default(unproven.unwrap_or(&capability), url, named, subresource),
            (None, None) => Decision::Approve,
        };
        let anywhere = named || rule.is_some_and(|rule| rule.pattern.names_host());
        let reach = if anywhere { Reach::Anywhere } else { Reach::PublicOnly };
        Ruling { decision, reach, rule: rule.cloned(), capability }
    }

    fn default(&self, capability: &Capability, url: &Url, named: bool, subresource: bool) -> Decision {
        let on_an_origin = named || (!is_private(url) && self.origins.iter().any(|origin| origin.matches(url)));
        match (capability.namespace.as_str(), capability.action.as_str()) {
            ("ws", _) => Decision::Deny,
            ("http", "GET" | "HEAD" | "OPTIONS") | ("graphql", "query") if on_an_origin => Decision::Read,
            _ if on_an_origin => Decision::Approve,
            ("http", "GET") if subresource && !is_private(url) => Decision::Read,
            _ => Decision::Deny,
        }
    }

    pub fn approver_with(&self, key: &str) -> Option<&Approver> {
        self.approvers.iter().find(|approver| approver.key == key)
    }
}

impl Ruling {
    pub fn denial(&self) -> Error {
        let add = |option: String| format!("To permit it: sendonce policy add {option} --key PRIVATE_KEY");
        let (why, hint) = match (&self.rule, &self.capability.scope) {
            (Some(rule), _) => {
                (format!("the rule `{rule}`"), "An approver can change it with `sendonce policy`.".into())
            }
            (None, Scope::Url(url)) if self.capability.namespace != "ws" => {
                ("the default for other sites".into(), add(format!("--origin {}", url.origin().ascii_serialization())))
            }
            (None, _) => {
                ("default".into(), add(format!("--rule {}", crate::text::shell(&format!("read {}", self.capability)))))
            }
        };
        Error::new("policy_denied", format!("{} is denied by {why}", self.capability), hint)
    }
}
