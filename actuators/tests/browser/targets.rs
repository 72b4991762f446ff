use sendonce_core::node::State;
use serde_json::json;

use crate::site::{Site, target};

#[tokio::test]
async fn a_target_goes_by_accessible_name_or_else_by_text() {
    let site = Site::open("names").await;
    let cases = [
        (json!({"role": "heading", "name": " Open invoices"}), "heading"),
        (json!({"role": "status", "name": "All saved"}), "status"),
        (json!({"name_contains": "saved"}), "status"),
        (json!({"role": "button", "name": "More"}), "button"),
        (json!({"role": "button", "name": "Go on"}), "button"),
        (json!({"role": "button", "name": "Shout"}), "button"),
        (json!({"role": "button", "name": "Outer"}), "button"),
        (json!({"role": "button", "name": "SHOUT"}), "button"),
        (json!({"name": "Home"}), "link"),
        (json!({"role": "image", "name": "Home"}), "img"),
        (json!({"name": "Bold"}), "button"),
        (json!({"name": "Name"}), "textbox"),
        (json!({"value": "Ana"}), "textbox"),
        (json!({"css": "input[required]"}), "textbox"),
        (json!({"name": "half \u{fffd} pair"}), "paragraph"),
        (json!({"name": "Pay", "within": {"role": "row", "name_contains": "INV-2"}}), "button"),
    ];
    for (description, role) in cases {
        let roles: Vec<_> = site.find(description.clone()).await.into_iter().map(|node| node.role).collect();
        assert_eq!(roles, [role], "{description}");
    }
    assert_eq!(site.find(json!({"role": "button", "name": "Pay"})).await.len(), 2);
    assert_eq!(site.find(json!({"role": "alert"})).await, []);
    assert_eq!(site.find(json!({"name": "open invoices"})).await, []);
    assert!(site.find(json!({"name": "Bold"})).await[0].is(State::Pressed));
    for bad in [json!({}), json!({"css": "a["})] {
        assert_eq!(site.page.find(&target(bad)).await.unwrap_err().code, "bad_target");
    }
}

#[tokio::test]
async fn no_match_and_several_matches_list_the_candidates() {
    let site = Site::open("names").await;
    let error =
        site.attempt(json!({"action": "click", "target": {"role": "button", "name": "Pay"}})).await.unwrap_err();
    assert!(error.code == "target_ambiguous" && error.message.contains(r#"within row "INV-2 Pay""#), "{error}");
    let typo = json!({"action": "wait", "ms": "50", "target": {"role": "textbox", "name": "Name:"}});
    let error = site.attempt(typo).await.unwrap_err();
    assert!(error.code == "target_not_found" && error.message.contains(r#"nearest: textbox "Name""#), "{error}");
}

#[tokio::test]
async fn steps_reach_into_shadow_roots_and_every_frame_that_shows() {
    let site = Site::open("frames").await;
    assert_eq!(site.find(json!({"role": "button", "name": "Pay"})).await.len(), 2);
    assert_eq!(site.find(json!({"role": "heading"})).await.len(), 2);
    site.act("click", "button", "Slotted").await;
    site.posts(1).await;
    for (count, region) in [(2, "Far"), (3, "Near")] {
        let within = json!({"role": "region", "name": region});
        site.step(json!({"action": "fill", "target": {"name": "Card", "within": within}, "value": region})).await;
        site.step(json!({"action": "click", "target": {"name": "Pay", "within": within}})).await;
        site.posts(count).await;
    }
    let bodies: Vec<_> = site.posts(3).await.into_iter().map(|post| post.body).collect();
    assert_eq!(bodies, ["shadow", "?bankFar", "?localNear"]);
    let outline = site.outline().await;
    let bank = outline.split_once(r#"iframe "Bank""#).unwrap().1;
    assert!(bank.contains("\n  textbox \"Card\" value=\"Far\""), "{outline}");
}

#[tokio::test]
async fn one_row_of_thousands_is_found_and_clicked() {
    let site = Site::open("rows?5000").await;
    site.act("click", "button", "Pay 4321").await;
    site.act("wait", "status", "Paid Pay 4321").await;
    let within = json!({"role": "row", "name_contains": "Row 17 "});
    assert!(site.find(json!({"role": "button", "within": within})).await.iter().any(|node| node.name == "Pay 17"));
    assert_eq!(
        site.page.observe().await.unwrap().entries.iter().filter(|entry| entry.node.role == "button").count(),
        5000
    );
}
