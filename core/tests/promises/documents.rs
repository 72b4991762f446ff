//! Effect files mean what was typed, and a parameter is only ever text.

use proptest::prelude::*;
use sendonce_core::Result;
use sendonce_core::document::Document;
use sendonce_core::spec::Spec;
use sendonce_core::step::Step;
use sendonce_core::template::Template;
use serde_json::{Value, json};

use crate::code;

pub const EFFECT: &str = r#"id: pay
purpose: Pay
steps:
  - &step {action: http, method: POST, url: "https://shop.example/a/${x}?q=${x}", json: {note: "${x}", n: 120.00}}
expect: {all: [{response: {status: 200, json: {/paid: true}}}], within_ms: 50}
follow_ups: [POST /receipts/*]
vary: nonce
"#;

pub fn read(source: &str, x: &str) -> Result<Spec> {
    Spec::from_document(&Document::parse(source)?, &[("x".into(), x.into())].into())
}

#[test]
fn values_keep_their_spelling_and_order() {
    for (source, json) in [
        (r#"{"b": 120.00, "a": 12345678901234567890123}"#, r#"{"b":120.00,"a":12345678901234567890123}"#),
        ("[no, 007, 1e3, '1', ~, 2027-01-01, 0x10]", r#"["no","007",1e3,"1",null,"2027-01-01","0x10"]"#),
        ("a: &one [1]\nb: *one", r#"{"a":[1],"b":[1]}"#),
    ] {
        assert_eq!(Document::parse(source).unwrap().to_json(), json);
    }
}

#[test]
fn an_ambiguous_or_boundless_document_is_refused() {
    let tenfold = |n: usize| format!("k{n}: &k{n} [{}]\n", format!("*k{},", n - 1).repeat(10));
    let expanding = (1..12).fold(format!("k0: &k0 {}\n", "a".repeat(1000)), |text, n| text + &tenfold(n));
    let deep = ["[".repeat(20_000) + &"]".repeat(20_000), "- ".repeat(20_000)];
    let short = ["", "a: 1\na: 2", r#"{"a":1,"\u0061":2}"#, "a: 1\n---\na: 2", "&a [*a]", "{[a]: 1}", &expanding];
    let short = [&short[..], &[r#"{"a": NaN}"#, r#"{"a": [-Infinity]}"#]].concat();
    for source in short.into_iter().chain(deep.iter().map(String::as_str)) {
        assert_eq!(code(Document::parse(source)), "bad_document", "{source:.40}");
    }
}

#[test]
fn a_mistake_in_an_effect_is_refused_before_anything_runs() {
    assert_eq!([code(read(EFFECT, "a")), code(read(EFFECT, ".."))], ["ok", "bad_parameter"]);
    for (right, wrong, refusal) in [
        ("purpose", "porpoise", "bad_effect"),
        ("method: POST", "headers: {Host: other.example}", "bad_effect"),
        ("method: POST", "headers: {a: \"b\\r\\nc: d\"}", "bad_effect"),
        ("method: POST", "body: another", "bad_effect"),
        ("purpose: Pay", "purpose: ${secret:KEY}", "bad_effect"),
        ("purpose: Pay", "purpose: ${y}", "bad_parameter"),
        ("120.00", "\"${number:x}\"", "bad_parameter"),
        ("/a/", "/%2e%2e/", "bad_url"),
    ] {
        assert_eq!(code(read(&EFFECT.replace(right, wrong), "a")), refusal, "{wrong}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn a_parameter_adds_no_key_segment_or_secret(x in r#"a(\$|\{|\}|\$\{secret:KEY\}|\$\{x\}|"|\\|/|\?|&|#|%2f|\n|,|:| ){0,6}"#) {
        let spec = read(EFFECT, &x).unwrap();
        let [Step::Http(step)] = &spec.steps[..] else { panic!("{spec:?}") };
        let body: Value = serde_json::from_str(&step.json.as_ref().unwrap().plain().unwrap()).unwrap();
        prop_assert_eq!(body, json!({"note": x, "n": 120.0}));
        let url: url::Url = step.url.plain().unwrap().parse().unwrap();
        prop_assert_eq!(url.path_segments().unwrap().count(), 2);
        prop_assert_eq!(url.query_pairs().into_owned().collect::<Vec<_>>(), [("q".to_owned(), x.clone())]);
        let stored = String::from(Template::literal(&x));
        prop_assert_eq!(Template::try_from(stored).unwrap().plain(), Ok(x));
    }
}

#[test]
fn an_unknown_key_is_told_only_the_keys_that_a_file_may_have() {
    let message = read(&format!("{EFFECT}expects: 1"), "a").unwrap_err().message;
    assert!(message.contains("`expect`") && !message.contains("held_by"), "{message}");
}

#[test]
fn a_hint_keeps_an_id_from_passing_for_an_option() {
    let hint = |id: &str| id.parse::<sendonce_core::id::EffectId>().unwrap().approval_command();
    assert_eq!(hint("a b"), "sendonce approve 'a b' --key PRIVATE_KEY");
    assert_eq!(hint("-7"), "sendonce approve --key PRIVATE_KEY -- -7");
}

#[test]
fn a_bad_id_is_told_its_cause_under_one_code() {
    let error = read(&EFFECT.replace("id: pay", "id: 'pay '"), "a").unwrap_err();
    assert_eq!(error.to_string(), r#"id: "pay " cannot be an id: it has a space at one end (bad_effect)"#);
}
