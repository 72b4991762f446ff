use serde_json::json;

use crate::site::{Site, target};

#[tokio::test]
async fn every_kind_of_field_is_filled_as_the_server_then_sees_it() {
    let site = Site::open("form").await;
    let fills = [("Amount", "120.00 ü監"), ("Note", "a\nb"), ("Count", "007"), ("Due", "2027-01-31"), ("Cleared", "")];
    for (name, value) in fills.into_iter().chain([("Controlled", "typed"), ("Story", "new")]) {
        site.set("fill", name, value).await.unwrap();
    }
    site.set("select", "Country", "pe").await.unwrap();
    site.set("select", "Country", "Japan").await.unwrap();
    site.set("select", "Size", "Large").await.unwrap();
    site.act("check", "checkbox", "Gift").await;
    site.act("check", "checkbox", "Gift").await;
    site.act("uncheck", "checkbox", "News").await;
    site.step(json!({"action": "check", "target": {"name": "Terms"}})).await;
    site.click("Save").await;
    let sent =
        "amount=120.00+%C3%BC%E7%9B%A3&note=a%0D%0Ab&count=007&due=2027-01-31&cleared=&country=jp&gift=on&terms=on";
    assert_eq!(site.posts(1).await[0].body, sent);
    assert_eq!(site.evaluate("[log, story.innerText]").await, json!([["typed true", "large"], "new"]));
}

#[tokio::test]
async fn a_value_that_a_field_would_change_is_refused() {
    let site = Site::open("form").await;
    for (name, value) in [("Count", "many"), ("Due", "31.1.2027"), ("Amount", "1234567890123")] {
        assert_eq!(site.set("fill", name, value).await.unwrap_err().code, "bad_value", "{name}");
    }
    assert_eq!(site.set("fill", "Save", "x").await.unwrap_err().code, "target_unsuitable");
    let error = site.set("select", "Country", "Chile").await.unwrap_err();
    assert!(error.code == "target_not_found" && error.message.contains(r#"option "Peru" value="pe""#), "{error}");
}

#[tokio::test]
async fn keys_and_chords_edit_and_submit() {
    let site = Site::open("form").await;
    site.step(json!({"action": "press", "key": "Control+a", "target": {"name": "Amount"}})).await;
    for key in ["1", "Shift+b", "+", "é", "Space", "x", "Backspace", ".", "Enter"] {
        site.step(json!({"action": "press", "key": key})).await;
    }
    assert!(site.posts(1).await[0].body.starts_with(b"amount=1B%2B%C3%A9+.&"));
    for key in ["", "Hyper+a", "Control+", "a+b"] {
        assert_eq!(site.attempt(json!({"action": "press", "key": key})).await.unwrap_err().code, "bad_key", "{key}");
    }
}

#[tokio::test]
async fn an_upload_delivers_every_byte_under_its_own_name() {
    let site = Site::open("form").await;
    for target in [json!({"role": "button", "name": "Scan"}), json!({"name": "Copy"}), json!({"name": "Attach"})] {
        site.step(json!({"action": "upload", "target": target, "file": "scans/receipt.png"})).await;
    }
    site.click("Send").await;
    let part = [b"filename=\"receipt.png\"\r\nContent-Type: image/png\r\n\r\n".to_vec(), (0..=255).collect()].concat();
    assert_eq!(site.posts(1).await[0].body.windows(part.len()).filter(|window| *window == part).count(), 3);
    let host_file = json!({"action": "upload", "target": {"css": "#scan"}, "file": file!()});
    assert_eq!(site.attempt(host_file).await.unwrap_err().code, "bad_upload");
}

#[tokio::test]
async fn the_pointer_hovers_drags_and_scrolls() {
    let site = Site::open("pointer").await;
    site.step(json!({"action": "hover", "target": {"name": "Menu"}})).await;
    assert_eq!(site.find(json!({"role": "link", "name": "Item"})).await.len(), 1);
    for (from, to) in [("Card", "Column"), ("Knob", "Slot")] {
        site.step(json!({"action": "drag", "target": {"name": from}, "to": {"name": to}})).await;
    }
    assert_eq!(site.evaluate("log").await, json!(["card", "down", "up"]));
    site.step(json!({"action": "scroll", "y": "500"})).await;
    assert_eq!(site.evaluate("scrollY").await, 500);
}

#[tokio::test]
async fn a_button_off_screen_and_under_a_passing_overlay_is_clicked_once() {
    let site = Site::open("pointer").await;
    site.click("Flash").await;
    site.click("Far").await;
    assert_eq!(site.evaluate("log").await, json!(["far true"]));
}

#[tokio::test]
async fn an_error_says_what_is_in_the_way() {
    let site = Site::open("pointer").await;
    let why = async |name: &str| site.page.explain(&target(json!({"role": "button", "name": name}))).await;
    assert_eq!(why("Far").await.unwrap().name, "Far");
    assert_eq!(why("Off").await.unwrap_err().code, "target_disabled");
    site.click("Modal").await;
    assert!(why("Flash").await.is_ok(), "the twin behind the dialog does not count");
    let error = why("Veil").await.unwrap_err();
    assert!(error.code == "target_obscured" && error.message.contains("Question"), "{error}");
    site.step(json!({"action": "press", "key": "Escape"})).await;
    site.click("Veil").await;
    let error = site.attempt(json!({"action": "click", "target": {"name": "Far"}})).await.unwrap_err();
    assert!(error.code == "target_obscured" && error.message.contains("<div#veil> Loading"), "{error}");
    assert_eq!(site.evaluate("log").await, json!([]));
}

#[tokio::test]
async fn a_page_that_may_run_no_scripts_is_still_driven() {
    let site = Site::open("scriptless").await;
    site.set("fill", "Amount", "5").await.unwrap();
    site.step(json!({"action": "scroll"})).await;
    site.click("Save").await;
    assert!(site.posts(1).await[0].body.starts_with(b"amount=5&"));
}
