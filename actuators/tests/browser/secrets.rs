use serde_json::json;

use crate::site::{PASSWORD, Site, target};

async fn signed_in() -> Site {
    let site = Site::open("login").await;
    site.step(json!({"action": "fill", "target": {"css": "#password"}, "value": "${secret:PW}"})).await;
    site
}

#[tokio::test]
async fn a_secret_goes_only_into_a_password_field_of_its_own_origin() {
    let site = signed_in().await;
    let framed = json!({"role": "textbox", "name": "Password", "within": {"role": "iframe"}});
    let error = site.attempt(json!({"action": "fill", "target": framed, "value": "${secret:PW}"})).await.unwrap_err();
    assert!(error.code == "secret_refused" && error.message.contains("http://bank.test"), "{error}");
    assert_eq!(site.set("fill", "User", "${secret:PW}").await.unwrap_err().code, "secret_refused");
    assert_eq!(site.set("fill", "Short", "${secret:PW}").await.unwrap_err().code, "bad_value");
    site.set("fill", "Thief", "${secret:PW}").await.unwrap();
    assert_eq!(site.evaluate("[user.value, thief.value]").await, json!(["", "${secret:PW}"]));
    site.evaluate("password.form.submit()").await;
    assert_eq!(site.posts(1).await[0].body, "password=Zq7-h%C3%B6rse+%26bat");
}

#[tokio::test]
async fn a_secret_that_the_page_shows_back_cannot_be_read_or_guessed() {
    let site = signed_in().await;
    site.evaluate("show(password.value); alert(password.value)").await;
    let (observation, tabs) = (site.page.observe().await.unwrap(), site.page.tabs().await.unwrap());
    let everything = format!("{:?}", (observation, tabs, site.page.take_dialogs(), site.page.url().await));
    assert!(!everything.contains("Zq7") && !everything.contains("ZQ7") && !everything.contains("rse"), "{everything}");
    assert_eq!(site.find(json!({"role": "status", "name": "${secret:PW}"})).await.len(), 1);
    assert_eq!(site.find(json!({"css": "#password"})).await[0].value, None);
    for guess in ["Z", "Zq7", "bat", "e", PASSWORD] {
        assert_eq!(site.find(json!({"role": "status", "name_contains": guess})).await, [], "{guess}");
        assert_eq!(site.find(json!({"value": guess})).await, [], "{guess}");
    }
    for guess in ["Z", "Zq7", "ZQ7", "bat", "&"] {
        assert_eq!(site.find(json!({"name_contains": guess})).await, [], "{guess}");
    }
    for css in ["[value^=Z]", "[value^=wrong]", r"form:has([\76 alue*=q])", "[ *|VALUE $= t]"] {
        assert_eq!(site.page.find(&target(json!({"css": css}))).await.unwrap_err().code, "secret_refused", "{css}");
    }
    assert_eq!(site.find(json!({"css": "[name=password]"})).await.len(), 1);
    for field in ["#password", "#user"] {
        let cut = json!({"action": "press", "key": "Backspace", "target": {"css": field}});
        assert_eq!(site.attempt(cut).await.unwrap_err().code, "secret_refused");
    }
    site.step(json!({"action": "press", "key": "Tab"})).await;
}

#[tokio::test]
async fn a_screenshot_is_the_same_whichever_secret_the_page_shows() {
    let site = signed_in().await;
    let picture = async |text: &str| {
        site.evaluate(&format!("show({}); document.activeElement.blur()", json!(text))).await;
        site.page.screenshot().await.unwrap()
    };
    // Two spellings of the one secret, which look different unless they are covered.
    let (plain, encoded) = (picture(PASSWORD).await, picture("Zq7-h%C3%B6rse+%26bat").await);
    assert!(plain == encoded);
    assert!(picture("one text").await != picture("another text").await);
    assert_eq!(site.evaluate("document.getAnimations().length").await, 0);
}
