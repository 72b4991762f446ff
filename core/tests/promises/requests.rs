//! Two requests compare equal only if a server would take them for the same.

use proptest::prelude::*;
use sendonce_core::request::Request;
use serde_json::Value;

use crate::request;

const FORM: &str = "application/x-www-form-urlencoded";
const JSON: &str = "application/json";
const PARTS: &str = "multipart/form-data; boundary=XX";

fn post(kind: &str, body: impl AsRef<[u8]>) -> Request {
    request("POST", "https://shop.example/pay", &[("content-type", kind)], body)
}

fn differs(signed: &Request, sent: &Request) -> Option<String> {
    signed.difference(sent, &["nonce".into()]).map(|difference| difference.what)
}

/// Each part is what follows `name=` in its disposition, and then its content.
fn parts(parts: &[(&str, &str)]) -> String {
    let part =
        |(name, value): &(_, _)| format!("--XX\r\nContent-Disposition: form-data; name={name}\r\n\r\n{value}\r\n");
    parts.iter().map(part).collect::<String>() + "--XX--\r\n"
}

#[test]
fn a_change_is_named_unless_it_may_vary() {
    for (kind, signed, sent, what) in [
        (FORM, "a=1&b=2", "a=1&b=3", Some("form b")),
        (FORM, "a=1", "a=1&a=2", Some("form a")),
        (FORM, "a=1&b=2", "b=2&a=1", Some("form a")),
        (FORM, "a=%FF", "a=%25FF", Some("form a")),
        (FORM, "a=1&csrf_token=x&nonce=1", "a=1&csrf_token=y&nonce=2", None),
        (FORM, "nonce=1", "nonce=1&nonce=2", Some("form nonce")),
        (FORM, "a=1", "a=1&csrf=x", Some("form csrf")),
        (JSON, r#"{"a":1,"b":2}"#, r#"{ "b":2, "a":1 }"#, None),
        (JSON, r#"{"a":9007199254740992}"#, r#"{"a":9007199254740993}"#, Some("json /a")),
        (JSON, r#"{"a":1}"#, r#"{"a":"1"}"#, Some("json /a")),
        (JSON, r#"{"a":[1]}"#, r#"{"a":{"0":1}}"#, Some("json /a/0")),
        (JSON, r#"{"a":1,"a":2}"#, r#"{"a":3,"a":2}"#, Some("body")),
        (JSON, r#"{"a":1,"nonce":1}"#, r#"{"a":1,"nonce":[2,3]}"#, None),
        (JSON, r#"{"nonces":1}"#, r#"{"nonces":2}"#, Some("json /nonces")),
        (JSON, r#"{"csrf":{"a":1}}"#, r#"{"csrf":{"a":2}}"#, Some("json /csrf/a")),
    ] {
        assert_eq!(differs(&post(kind, signed), &post(kind, sent)).as_deref(), what, "{signed} and {sent}");
    }
}

#[test]
fn only_the_browsers_own_headers_may_differ_and_no_credential_is_kept() {
    let with = |name, value| request("POST", "https://shop.example/", &[(name, value)], "");
    for name in ["cookie", "authorization", "traceparent", "sec-fetch-site", "x-csrf-token"] {
        assert_eq!(differs(&with(name, "hunter2"), &with(name, "other")), None);
        assert!(!format!("{:?}", with(name, "hunter2")).contains("hunter2"), "{name}");
    }
    for name in ["x-account", "content-type", "if-match", "idempotency-key", "accept"] {
        assert_eq!(differs(&with(name, "one"), &with(name, "two")), Some(format!("header {name}")));
    }
}

#[test]
fn a_multipart_body_may_change_its_boundary_but_not_a_file() {
    let upload = |content| parts(&[("\"a\"", "1"), ("\"f\"; filename=\"f.txt\"", content)]);
    let signed = post(PARTS, upload("one"));
    assert_eq!(differs(&signed, &post(&PARTS.replace("XX", "YYY"), upload("one").replace("XX", "YYY"))), None);
    assert_eq!(differs(&signed, &post(PARTS, upload("two"))).as_deref(), Some("file f"));
    assert_eq!(differs(&post(PARTS, "--XX--\r\n"), &post(&PARTS.replace("XX", "YYY"), "--YYY--\r\n")), None);
}

#[test]
fn a_multipart_body_hides_no_field_that_another_parser_would_find() {
    let signed = parts(&[("\"csrf\"", "x"), ("\"nonce\"", "1")]);
    let after_a_bare_line_feed = "x\n--XX\r\nContent-Disposition: form-data; name=\"amount\"\r\n\r\n9000";
    let hidden = [
        ("after a first end", PARTS, signed.clone() + &parts(&[("\"amount\"", "9000")])),
        ("in a token", PARTS, parts(&[("\"csrf\"", after_a_bare_line_feed), ("\"nonce\"", "1")])),
        ("as a token's second name", PARTS, parts(&[("\"csrf\"; name=\"amount\"", "9000"), ("\"nonce\"", "1")])),
        ("as a varying part's second name", PARTS, parts(&[("\"csrf\"", "x"), ("\"nonce\"; name=\"amount\"", "9")])),
        (
            "beside a token's name in quotes",
            PARTS,
            signed.replacen("name=\"csrf\"", "x=\" name=csrf \"; name=\"amount\"", 1),
        ),
        ("behind a second boundary", "multipart/form-data; boundary=XX; boundary=YY", signed.clone()),
    ];
    let missed = hidden.iter().filter(|(_, kind, sent)| differs(&post(PARTS, &signed), &post(kind, sent)).is_none());
    assert_eq!(missed.map(|case| case.0).collect::<Vec<_>>(), [""; 0]);
}

fn json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), (0..2).prop_map(Value::from), "0|null|\\[\\]|".prop_map(Value::from)];
    leaf.prop_recursive(3, 6, 2, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec(("0|1|0/0|0~10|", inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(crate::seeded(60))]

    // Few letters and all pairs, so that near misses are common.
    #[test]
    fn json_bodies_compare_equal_exactly_when_their_values_are(values in prop::collection::vec(json(), 40)) {
        let captured: Vec<_> = values.iter().map(|value| (value, post(JSON, value.to_string()))).collect();
        for ((a, signed), (b, sent)) in captured.iter().flat_map(|a| captured.iter().map(move |b| (a, b))) {
            prop_assert_eq!(differs(signed, sent).is_none(), a == b, "{} and {}", a, b);
        }
    }

    #[test]
    fn forms_and_queries_compare_equal_exactly_when_their_bytes_are(
        texts in prop::collection::vec("(a|%61|=|&|\\+|%20|%FF|%25|%|;){1,3}", 40),
    ) {
        let both = |text: &str| [post(FORM, text), request("POST", &format!("https://shop.example/?{text}"), &[], "")];
        let captured: Vec<_> = texts.iter().map(|text| (text, both(text))).collect();
        for ((a, signed), (b, sent)) in captured.iter().flat_map(|a| captured.iter().map(move |b| (a, b))) {
            prop_assert_eq!([0, 1].map(|n| differs(&signed[n], &sent[n]).is_none()), [a == b; 2], "{} and {}", a, b);
        }
    }
}
