//! Mangled input gets an answer or an error with a next step, and never a panic.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use sendonce_core::policy::{Origin, Rule};
use sendonce_core::record::{Payload, Stored};
use sendonce_core::signature::{Namespace, Proof, Signed};
use sendonce_core::statement::{self, Terms};
use sendonce_core::verify::Verdict;
use sendonce_core::{Result, cbor};

use crate::book::Book;
use crate::people::Person;
use crate::{ORIGIN, documents, request};

type Edits = Vec<(Index, usize, Vec<u8>)>;

static BOOK: LazyLock<Book> = LazyLock::new(|| Book::new(1).ask().grant("ana").lease().confirm().clone());

fn edits() -> impl Strategy<Value = Edits> {
    let marks =
        &["*", ":", "/", "%", "${", "}", "[", "\"", "\n", "é", "&a ", "*a", "-", "?", "\0", "99999999999999999999"];
    let bytes = prop_oneof![select(&marks[..]).prop_map(Vec::from), prop::collection::vec(any::<u8>(), 0..3)];
    prop::collection::vec((any::<Index>(), 0..3usize, bytes), 1..4)
}

fn mangled(bytes: impl AsRef<[u8]>, edits: &Edits) -> Vec<u8> {
    let mut bytes = bytes.as_ref().to_vec();
    for (at, removed, added) in edits {
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + removed), added.iter().copied());
    }
    bytes
}

fn mangled_text(text: impl AsRef<[u8]>, edits: &Edits) -> String {
    String::from_utf8_lossy(&mangled(text, edits)).into()
}

#[track_caller]
fn explains<T>(result: Result<T>) -> Option<T> {
    result.inspect_err(|it| assert!(![&it.code, &it.message, &it.hint].contains(&&String::new()), "{it:?}")).ok()
}

proptest! {
    #![proptest_config(crate::seeded(400))]

    #[test]
    fn a_mangled_pack_is_rejected(edits in edits()) {
        let (pack, mangled) = (BOOK.pack(), mangled(BOOK.pack(), &edits));
        prop_assert_eq!(BOOK.verify(&mangled).verdict == Verdict::Verified, mangled == pack);
    }

    #[test]
    fn mangled_content_that_the_host_signed_gets_a_verdict_with_its_reason(edits in edits(), at in 2..6usize) {
        let mut book = BOOK.clone();
        let (stored, content): (Stored, Vec<Payload>) = book.records.drain(at..).next().unwrap();
        book.add((stored.record.event, mangled(content[0].content(), &edits)));
        let report = book.verify(&book.pack());
        prop_assert_eq!(report.verdict == Verdict::Verified, report.findings.is_empty());
    }

    #[test]
    fn a_mangled_record_is_refused_or_is_its_own_encoding(edits in edits(), at in 0..6usize) {
        let bytes = mangled(&BOOK.records[at].0.bytes, &edits);
        if let Some(stored) = explains(Stored::decode(bytes.clone())) {
            prop_assert_eq!(cbor::encode_deterministic(&stored.record), bytes);
        }
    }

    #[test]
    fn a_mangled_rule_or_origin_is_refused_or_reads_back_the_same(edits in edits()) {
        let mut policy = BOOK.shared.policy.clone();
        policy.rules.extend(explains(Rule::try_from(mangled_text("deny http:P*:https://*.example:4*/a/*?b=*#c", &edits))));
        policy.origins.extend(explains(Origin::try_from(mangled_text("https://[::1]:8443", &edits))));
        explains(policy.decide(&request("POST", "https://shop.example/a/%ff?b=1", &[], "")));
        prop_assert_eq!(cbor::decode(&cbor::encode(&policy)), Ok(policy));
    }

    #[test]
    fn a_mangled_statement_or_signature_is_explained(edits in edits()) {
        let text = statement::as_signed(BOOK.records[3].1[0].content()).unwrap();
        explains(Terms::of(&mangled_text(&text[text.find("Expires").unwrap()..], &edits)));
        explains(statement::compare(&mangled_text(&text, &edits), &text));
        let armoured = Person::named("ana").armoured(Namespace::Grant, &text);
        let signed = Signed::new(b"another text", Proof::Ssh(mangled_text(armoured, &edits)), &BOOK.shared.policy);
        prop_assert!(explains(signed.and_then(|it| it.verify(Namespace::Grant, &BOOK.shared.policy))).is_none());
    }

    #[test]
    fn a_mangled_effect_file_is_refused_or_reads_back_the_same(edits in edits()) {
        if let Some(spec) = explains(documents::read(&mangled_text(documents::EFFECT, &edits), "a")) {
            prop_assert_eq!(cbor::decode(&cbor::encode(&spec)), Ok(spec));
        }
    }

    #[test]
    fn a_mangled_body_is_captured_and_equals_itself(edits in edits(), (kind, body) in select(&[
        ("application/json", r#"{"a":[1,{"b":"\ud83d\ude00"}],"c":null}"#),
        ("application/x-www-form-urlencoded", "a=1&b=%C3%A9+&c"),
        ("multipart/form-data; boundary=X", "--X\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--X--\r\n"),
    ][..])) {
        let [one, two] = [(); 2].map(|()| request("POST", ORIGIN, &[("content-type", kind)], mangled(body, &edits)));
        prop_assert_eq!(one.difference(&two, &[]), None);
    }
}
