//! What people, agents and pages write.

use std::sync::LazyLock;

use sendonce_core::capability::Pattern;
use sendonce_core::capture::{Author, capture};
use sendonce_core::document::Document;
use sendonce_core::evidence::Rehearsal;
use sendonce_core::id::Time;
use sendonce_core::policy::{Amount, Origin, Rule};
use sendonce_core::proof::Trust;
use sendonce_core::record::Stored;
use sendonce_core::rules::{self, Shared};
use sendonce_core::signature::{Namespace, Passkey, Proof, Signed};
use sendonce_core::spec::{self, Spec};
use sendonce_core::statement::{self, Act, Terms};
use sendonce_core::{cbor, text};

use crate::{explained, stored};

static SHARED: LazyLock<Shared> =
    LazyLock::new(|| rules::found(&Stored::decode(stored::records(stored::WHOLE).remove(0).0).unwrap()).unwrap());

/// Each line as a rule, an origin, a follow-up and an amount; then each as a capability under that policy.
pub fn rule(bytes: &[u8]) {
    let (source, mut policy) = (String::from_utf8_lossy(bytes), SHARED.policy.clone());
    for line in source.lines().take(16) {
        policy.rules.extend(explained(Rule::try_from(line.to_owned())));
        policy.origins.extend(explained(Origin::try_from(line.to_owned())));
        explained(Pattern::follow_up(line, "https://shop.example"));
        explained(line.parse::<Amount>());
    }
    for capability in source.lines().take(16).filter_map(|line| explained(line.parse())) {
        policy.rule_on(capability, false).denial();
    }
    assert_eq!(cbor::decode(&cbor::encode(&policy)), Ok(policy), "a policy that was stored must read back");
}

/// As a signed text, a signature, a passkey and a trust file, and as the reason in a denial.
pub fn statement(bytes: &[u8]) {
    explained(Trust::parse(bytes));
    let _ = Passkey::created("https://inbox.example", bytes);
    let Some(source) = explained(statement::as_signed(bytes)) else { return };
    explained(Terms::of(&source));
    Passkey::parse(&source);
    let denial = Act::Deny.statement(&SHARED, &"pay".parse().unwrap(), &source);
    assert_eq!(statement::reason(&denial).as_ref(), Some(&source));
    explained(statement::compare(&source, &denial));
    let signed = Signed::new(b"a text that nobody signed", Proof::from_file(source), &SHARED.policy);
    assert!(explained(signed.and_then(|signed| signed.verify(Namespace::Grant, &SHARED.policy))).is_none());
}

/// After a zero byte comes the value of every parameter.
pub fn effect(bytes: &[u8]) {
    let Some(source) = explained(text::decode(bytes)) else { return };
    let (source, value) = source.split_once('\0').unwrap_or((&source, "1"));
    let Some(document) = explained(Document::parse(source)) else { return };
    let json = document.to_json();
    assert_eq!(Document::from_json(&json).map(|again| again.to_json()), Ok(json));
    let parameters = spec::parameter_names(&document).into_iter().map(|name| (name, value.into())).collect();
    if let Some(spec) = explained(Spec::from_document(&document, &parameters)) {
        assert_eq!(cbor::decode(&cbor::encode(&spec)), Ok(spec), "an effect that was stored must read back");
    }
}

/// A URL, a content type and a body, each on a line. Nothing in them may add a line to the statement.
pub fn request(bytes: &[u8]) {
    let [url, kind, body] = bytes.splitn(3, |byte| *byte == b'\n').collect::<Vec<_>>()[..] else { return };
    let Some(url) = explained(sendonce_core::capability::parse_url(&String::from_utf8_lossy(url))) else { return };
    let [one, two] =
        [(); 2].map(|()| capture("POST", &url, [("content-type", kind)].into_iter(), body, Author::Client));
    assert_eq!(one.difference(&two, &[]), None);
    explained(SHARED.policy.decide(&one));
    let (rehearsal, terms) = (Rehearsal::new(String::new(), one), Terms { expires: Time(0), nonce: [0; 16] });
    let grant = statement::grant(&SHARED, &"pay".parse().unwrap(), SHARED.head, &rehearsal, terms);
    assert_eq!(grant.lines().count(), 13 + two.fields.len(), "{grant}");
    assert!(grant.lines().all(|line| !line.contains(text::is_invisible)));
    assert_eq!(Terms::of(&grant), Ok(terms));
}
