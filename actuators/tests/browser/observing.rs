use std::sync::Arc;

use sendonce_actuators::browser::{ColorScheme, Options};
use sendonce_core::node::difference;
use serde_json::json;

use crate::site::{Site, eventually};

#[tokio::test]
async fn the_outline_says_each_thing_once() {
    let site = Site::open("names").await;
    let outline = site.outline().await;
    let lines: Vec<_> = outline.lines().map(|line| line.rsplit_once(" [").unwrap().0).collect();
    assert_eq!(lines, include_str!("pages/names.outline").lines().collect::<Vec<_>>(), "\n{}", lines.join("\n"));
}

#[tokio::test]
async fn a_reference_works_until_its_element_or_document_is_gone() {
    let site = Site::open("rows?3").await;
    let before = site.page.observe().await.unwrap();
    let button = &before.entries.iter().find(|entry| entry.node.name == "Pay 1").unwrap().node;
    let click = json!({"action": "click", "target": {"ref": button.id}});
    assert_eq!(site.step(click.clone()).await.target.as_ref(), Some(button));
    let changes = difference(&before.entries, &site.page.observe().await.unwrap().entries);
    assert_eq!(changes.changed.iter().map(|node| node.name.as_str()).collect::<Vec<_>>(), ["Paid Pay 1", "Pay 1"]);
    site.evaluate("rows.innerHTML += ''").await;
    assert_eq!(site.attempt(click.clone()).await.unwrap_err().code, "target_stale");
    site.step(json!({"action": "open", "url": "http://shop.test/rows?3"})).await;
    assert_ne!(site.page.observe().await.unwrap().document, before.document);
    assert_eq!(site.attempt(click).await.unwrap_err().code, "target_stale");
}

#[tokio::test]
async fn downloads_come_back_as_bytes_up_to_a_limit() {
    let site = Site::open("flow").await;
    let mut downloads = Vec::new();
    for (count, link) in [(1, "Report"), (2, "Huge")] {
        site.click(link).await;
        eventually(async || {
            downloads.extend(site.page.take_downloads());
            downloads.len() == count
        })
        .await;
    }
    assert_eq!((downloads[0].name.as_str(), downloads[0].bytes.as_deref()), ("report.csv", Ok(&b"a,b\n1,2\n"[..])));
    assert_eq!(downloads[1].bytes.as_ref().map(Vec::len).unwrap_err().code, "download_too_large");
}

#[tokio::test]
async fn contexts_share_cookies_only_by_export_and_import() {
    let site = Site::open("done").await;
    site.evaluate("document.cookie = 'session=1'; document.cookie = 'kept=2; max-age=999'").await;
    let saved = serde_json::to_string(&site.page.export_cookies().await.unwrap()).unwrap();
    let other = site.browser.context(site.proxy, Arc::default()).await.unwrap();
    let open = serde_json::from_value(json!({"action": "open", "url": "http://shop.test/done"})).unwrap();
    other.perform(&open, &Default::default()).await.unwrap();
    assert_eq!(other.evaluate("document.cookie").await.unwrap(), "");
    other.import_cookies(&serde_json::from_str(&saved).unwrap()).await.unwrap();
    assert_eq!(other.evaluate("document.cookie.split('; ').sort()").await.unwrap(), json!(["kept=2", "session=1"]));
}

#[tokio::test]
async fn options_set_the_viewport_locale_and_colour_scheme() {
    let options = Options { width: 390, height: 844, locale: Some("de-CH".into()), color_scheme: ColorScheme::Dark };
    let site = Site::open_with("done", options).await;
    let seen =
        site.evaluate("[innerWidth, navigator.language, matchMedia('(prefers-color-scheme: dark)').matches]").await;
    assert_eq!(seen, json!([390, "de-CH", true]));
    let headers = site.seen.borrow()[0].headers.clone();
    assert!(headers["accept-language"].as_bytes().starts_with(b"de-CH") && !headers["user-agent"].is_empty());
    let png = site.step(json!({"action": "screenshot"})).await.screenshot.unwrap();
    assert_eq!(png[16..24], [390u32.to_be_bytes(), 844u32.to_be_bytes()].concat());
    assert_eq!(site.page.evaluate("nothing.here").await.unwrap_err().code, "script_failed");
}

#[tokio::test]
async fn text_is_what_a_person_reads_and_never_a_password() {
    let site = Site::open("done").await;
    let markup = "<b aria-label=Cheap role=note> 120.00\\n EUR<i hidden>0</i></b><input value=7><input type=password>";
    site.evaluate(&format!("document.body.innerHTML = '{markup}'")).await;
    let text = async |css: &str| site.page.text(&serde_json::from_value(json!({"css": css})).unwrap()).await;
    assert_eq!((text("b").await.unwrap(), text("[value]").await.unwrap()), ("120.00 EUR".into(), "7".into()));
    assert_eq!(text("[type=password]").await.unwrap_err().code, "secret_refused");
}
