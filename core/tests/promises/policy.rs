//! What a policy decides. No address here is ever contacted.

use sendonce_core::address::Reach;
use sendonce_core::capability::parse_url;
use sendonce_core::policy::{Origin, Policy, Rule};

use crate::{code, request};

fn policy(origins: &[&str], rules: &[&str]) -> Policy {
    let origins = origins.iter().map(|origin| origin.to_string().try_into().unwrap()).collect();
    let rules = rules.iter().map(|rule| rule.to_string().try_into().unwrap()).collect();
    Policy { origins, rules, ..Policy::default() }
}

/// Each case is `DECISION METHOD URL`.
#[track_caller]
fn decides(policy: &Policy, cases: &[&str]) {
    let decided = |case: &&str| {
        let [_, method, url] = case.split(' ').collect::<Vec<_>>()[..] else { panic!("{case}") };
        format!("{} {method} {url}", policy.decide(&request(method, url, &[], "")).unwrap().decision)
    };
    assert_eq!(cases.iter().map(decided).filter(|now| !cases.contains(&&**now)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn an_origin_is_one_scheme_host_and_port() {
    decides(
        &policy(&["https://shop.example", "*.cdn.example", "http://127.0.0.1:8000"], &[]),
        &[
            "read GET https://shop.example/a",
            "read HEAD https://SHOP.example.:443/a",
            "read OPTIONS https://shop.example/",
            "approve POST https://shop.example/a",
            "approve PURGE https://shop.example/a",
            "deny GET http://shop.example/a",
            "deny GET https://shop.example:8443/a",
            "deny GET https://shop.example.other.example/",
            "deny GET https://www.shop.example/",
            "deny POST https://other.example/https://shop.example",
            "approve PUT http://a.b.cdn.example:81/",
            "deny GET https://other.example/.cdn.example",
            "approve POST http://127.0.0.1:8000/",
            "deny POST http://127.0.0.1:8001/",
        ],
    );
}

#[test]
fn a_wildcard_never_reaches_a_private_address() {
    let open = policy(&["public"], &["allow http:*:*"]);
    let private = "127.0.0.1 2130706433 0x7f.1 0.0.0.0 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1 \
                   localhost a.localhost. [::1] [::] [::ffff:10.0.0.1] [fc00::1] [fe80::1] [64:ff9b::a00:1] [2002:a00:1::]";
    for host in private.split_whitespace() {
        let url = format!("http://{host}/");
        decides(&open, &[&format!("deny GET {url}"), &format!("deny POST {url}")]);
        assert_eq!(open.decide_for(&request("GET", &url, &[], ""), true).unwrap().decision.to_string(), "deny");
    }
    let by_name = request("POST", "https://shop.example/", &[], "");
    assert_eq!(open.decide(&by_name).unwrap().reach, Reach::PublicOnly);
    assert_eq!(policy(&["https://shop.example"], &[]).decide(&by_name).unwrap().reach, Reach::Anywhere);
}

#[test]
fn a_rule_that_lets_through_matches_only_what_is_written() {
    let rules = [
        "deny http:*:https://shop.example/orders/7",
        "allow http:POST:https://shop.example/orders/*",
        "read http:POST:https://shop.example/search?q=*",
        "allow http:POST:https://*.shop.example/ping",
    ];
    decides(
        &policy(&["https://shop.example"], &rules),
        &[
            "allow POST https://shop.example/orders/1?any=query",
            "deny POST https://shop.example/orders/7",
            "approve PUT https://shop.example/orders/1",
            "approve POST https://shop.example/Orders/1",
            "approve POST https://shop.example/orders%2F1",
            "approve POST https://shop.example/orders/../pay",
            "approve POST https://shop.example/pay?/orders/1",
            "read POST https://shop.example/search?q=1",
            "approve POST https://shop.example/search",
            "allow POST https://a.shop.example/ping",
            "deny POST https://other.example/.shop.example/ping",
        ],
    );
}

#[track_caller]
fn holds_back(rule: &str, places: &str) {
    let cases: Vec<_> = places.split(' ').map(|place| format!("deny GET https://shop.example{place}")).collect();
    let mut cases: Vec<_> = cases.iter().map(String::as_str).collect();
    cases.push("read GET https://shop.example/admins?do=view");
    decides(&policy(&["https://shop.example"], &[&format!("deny http:*:https://shop.example{rule}")]), &cases);
}

#[test]
fn a_rule_that_holds_back_matches_other_spellings_of_its_path() {
    holds_back("/admin", "/admin /ADMIN /admin/ //admin /%61dmin /admin;a=1 /a/../admin /admin?a=1");
    holds_back("/admin/*", "/admin/a /admin%2fa /admin;a/b");
}

#[test]
fn a_rule_that_holds_back_sees_through_empty_segments_and_an_encoded_query() {
    holds_back("/admin", "/;a/admin /.;/admin /%2Fadmin");
    holds_back("/*?do=delete*", "/?do=delete /?do=%64elete /?%64o=delete /?a=1&do=delete");
}

#[test]
fn a_method_override_is_ruled_on_as_both_methods() {
    let policy = policy(&["https://shop.example"], &["deny http:DELETE:*", "allow http:POST:https://shop.example/*"]);
    let form = ("content-type", "application/x-www-form-urlencoded");
    for (decision, method, query, header, body) in [
        ("approve", "GET", "", ("x-http-method-override", "PUT"), ""),
        ("deny", "GET", "?_method=delete", form, ""),
        ("deny", "POST", "", form, "%5Fmethod=DELETE"),
        ("deny", "POST", "", ("content-type", "application/json"), r#"{"_method":"DELETE"}"#),
        ("approve", "PUT", "?_method=GET", form, ""),
        ("allow", "POST", "", form, "method=DELETE"),
    ] {
        let request = request(method, &format!("https://shop.example/a{query}"), &[header], body);
        assert_eq!(policy.decide(&request).unwrap().decision.to_string(), decision, "{request:?}");
    }
}

#[test]
fn hidden_traversal_and_credentials_are_refused_in_a_url() {
    for path in ["%2e%2e/a", ".%2E/a", "a%2f..%2fb", "%252e%252e/a", "..;/a", "a%5c..%5cb"] {
        assert_eq!(code(parse_url(&format!("https://shop.example/a/{path}"))), "bad_url", "{path}");
    }
    for url in ["https://ana:word@shop.example/", "file:///a", "/a"] {
        assert_eq!(code(parse_url(url)), "bad_url", "{url}");
    }
    assert_eq!(code(parse_url("https://shop.example/a..b/?next=..%2f")), "ok");
}

#[test]
fn a_mistyped_rule_or_origin_is_refused() {
    for rule in
        ["", "allow", "permit http:*:*", "deny htp:*:*", "deny http:POST", "deny http:*:ftp://a", "deny http:*:a\nb"]
    {
        assert_eq!(code(Rule::try_from(rule.to_owned())), "bad_rule", "{rule}");
    }
    for origin in ["", "https://shop.example/a", "https://shop.example?a", "ftp://a", "https://a:b"] {
        assert_eq!(code(Origin::try_from(origin.to_owned())), "bad_origin", "{origin}");
    }
}

#[test]
fn an_origin_reads_back_as_it_was_stored() {
    let origin = Origin::try_from("*.shop.example\u{a0}/".to_owned()).unwrap();
    assert_eq!(Origin::try_from(origin.to_string()), Ok(origin));
}
