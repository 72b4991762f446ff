//! Changes of apps that the host signed correctly, but that approvers did not.

use sendonce_core::app::{Entry, Registry, Runtime, TOPIC, Version, code_topic, digest};
use sendonce_core::cbor;
use sendonce_core::policy::Policy;
use sendonce_core::record::{Event, Subject};
use sendonce_core::request::{Field, Place, Request};
use sendonce_core::signature::{Namespace, Signed};

use crate::ORIGIN;
use crate::book::Book;
use crate::packs::breaks;
use crate::people::Person;

fn plain() -> Version {
    Version::new("notes", Runtime::Python, "/workspace".into())
}

fn governor() -> Version {
    Version { governs: true, ..plain() }
}

fn registry(book: &Book) -> Registry {
    let mut registry = Registry::default();
    for (stored, payloads) in book.records.iter().filter(|it| it.0.record.subject == Subject::Topic(TOPIC.into())) {
        registry.take(stored.id, payloads[0].decode().unwrap());
    }
    registry
}

fn entry(book: &Book, app: Option<Version>, signers: &[&'static str]) -> Entry {
    let entry = registry(book).propose(&book.shared, "notes", app).unwrap();
    let sign = |person: Person| {
        let proof = person.sign(Namespace::Policy, &entry.statement);
        Signed::new(entry.statement.as_bytes(), proof, &person.policy(ORIGIN)).unwrap()
    };
    Entry { signed: signers.iter().copied().map(Person::named).map(sign).collect(), ..entry }
}

fn note<'a>(book: &'a mut Book, topic: &str, about: &[&str], content: &impl serde::Serialize) -> &'a mut Book {
    let noted = Event::Noted { kind: "added".into(), about: about.iter().map(|id| id.parse().unwrap()).collect() };
    book.push(Subject::Topic(topic.into()), noted, &[cbor::encode(content)])
}

fn change<'a>(book: &'a mut Book, app: Option<Version>, signers: &[&'static str]) -> &'a mut Book {
    let entry = entry(book, app, signers);
    note(book, TOPIC, &[], &entry)
}

#[test]
fn a_power_or_a_governors_end_without_an_approver_is_rejected() {
    breaks("signature_required", |it| change(change(it, Some(plain()), &[]), Some(governor()), &[]));
    breaks("signature_required", |it| change(change(it, Some(governor()), &["ana"]), None, &[]));
    breaks("not_an_approver", |it| change(it, Some(governor()), &["eve"]));
}

#[test]
fn a_signature_serves_one_version_once() {
    breaks("statement_mismatch", |it| {
        let signed = entry(it, Some(governor()), &["ana"]);
        note(it, TOPIC, &[], &Entry { app: Some(Version { processes: true, ..governor() }), ..signed })
    });
    breaks("signature_invalid", |it| {
        let (Entry { signed, .. }, unsigned) = (entry(it, Some(plain()), &["ana"]), entry(it, Some(governor()), &[]));
        note(it, TOPIC, &[], &Entry { signed, ..unsigned })
    });
    breaks("statement_mismatch", |it| {
        let first = entry(it, Some(governor()), &["ana"]);
        note(change(note(it, TOPIC, &[], &first), None, &["ana"]), TOPIC, &[], &first)
    });
}

#[test]
fn an_apps_files_have_their_digest_and_no_erasure_hides_a_change() {
    let topic = code_topic(&digest(&"files"));
    breaks("code_altered", |it| note(note(it, &topic, &[], &"files"), &topic, &[], &"other files"));
    breaks("app_misplaced", |it| {
        let entry = entry(it, Some(plain()), &[]);
        note(it, TOPIC, &["earlier"], &entry)
    });
}

fn call(scope: &str, headers: &[(&str, &str)]) -> Request {
    let fields = headers.iter().map(|(name, value)| Field::new(Place::Header, *name, *value)).collect();
    Request { namespace: "app".into(), action: "invoke".into(), scope: scope.into(), fields, also: Vec::new() }
}

fn added_in_turn(rules: &[&str]) -> Policy {
    let one = |rule: &str| Policy { rules: vec![rule.to_owned().try_into().unwrap()], ..Policy::default() };
    rules.iter().fold(Policy::default(), |policy, rule| policy.with(&one(rule)).unwrap())
}

#[test]
fn a_new_rule_is_not_hidden_by_an_earlier_one_for_its_app() {
    let add = call("js/add", &[("app", "js")]);
    for (first, then) in [("js", "js/add"), ("js", "js/*"), ("js/*", "js"), ("js/*", "js/add"), ("*s", "js/add")] {
        let policy = added_in_turn(&[&format!("allow app:invoke:{first}"), &format!("deny app:invoke:{then}")]);
        assert_eq!(policy.decide(&add).unwrap().decision.to_string(), "deny", "{first}, then {then}");
    }
    let exception = added_in_turn(&["allow app:invoke:js/add", "deny app:invoke:js"]);
    assert_eq!(exception.decide(&add).unwrap().decision.to_string(), "allow");
}

#[test]
fn a_stored_call_with_no_app_header_is_judged_by_its_scope_alone() {
    let policy = added_in_turn(&["allow app:invoke:js"]);
    let decision = |scope| policy.decide(&call(scope, &[("export", "add")])).unwrap().decision.to_string();
    assert_eq!([decision("js"), decision("js/add")], ["allow", "approve"]);
}

#[test]
fn a_stored_unsigned_takeover_is_still_followed_and_a_new_one_is_refused() {
    breaks("statement_mismatch", |it| {
        change(it, Some(plain()), &["ana"]);
        let unsigned = entry(it, Some(plain()), &[]);
        assert_eq!(registry(it).check(&it.shared, &unsigned).unwrap_err().code, "signature_required");
        note(note(it, TOPIC, &[], &unsigned), TOPIC, &[], &unsigned)
    });
}
