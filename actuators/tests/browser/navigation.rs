use std::sync::Arc;

use serde_json::json;

use crate::site::{Site, eventually};

#[tokio::test]
async fn a_click_returns_while_its_navigation_is_held_and_the_next_acts_on_the_new_page() {
    let site = Site::open("flow").await;
    assert!(!site.page.is_loading());
    let next = json!({"role": "button", "name": "Next"});
    site.step(json!({"action": "click", "target": {"css": "form:has([aria-label]) button"}})).await;
    assert!(site.page.is_loading());
    assert_eq!(site.page.url().await.unwrap(), "http://shop.test/flow");
    let release = async {
        site.posts(1).await;
        site.release.add_permits(1);
    };
    tokio::join!(site.step(json!({"action": "click", "target": next})), release);
    let lines: Vec<_> = site.posts(2).await.into_iter().map(|post| post.line).collect();
    assert_eq!(lines, ["POST http://shop.test/held", "POST http://shop.test/nothing"]);
    assert_eq!(site.page.url().await.unwrap(), "http://shop.test/held");
}

#[tokio::test]
async fn a_key_press_and_a_blocking_request_return_while_held() {
    let site = Site::open("flow").await;
    site.click("Block").await;
    site.posts(1).await;
    site.release.add_permits(1);
    site.step(json!({"action": "press", "key": "Enter", "target": {"name": "Note"}})).await;
    assert!(site.page.is_loading());
    assert_eq!(site.posts(2).await.len(), 2);
    let wait = json!({"action": "wait", "ms": "1", "target": {"name": "Next"}});
    assert_eq!(site.attempt(wait).await.unwrap_err().code, "page_unresponsive");
    site.page.close().await;
}

#[tokio::test]
async fn the_page_stays_usable_after_navigations_that_lead_nowhere() {
    let site = Site::open("flow").await;
    let before = site.page.observe().await.unwrap().document;
    for name in ["Rehearse", "Jump", "Stay", "Report"] {
        site.click(name).await;
        eventually(async || !site.page.is_loading()).await;
    }
    site.click("Aside").await;
    site.posts(2).await;
    site.click("Rehearse").await;
    assert_eq!(site.posts(3).await.len(), 3);
    assert_eq!(site.page.observe().await.unwrap().document, before);
    assert_eq!(site.page.url().await.unwrap(), "http://shop.test/flow#end");
}

#[tokio::test]
async fn dialogs_are_answered_and_recorded() {
    let site = Site::open("flow").await;
    site.click("Ask").await;
    site.act("wait", "status", "true Ana").await;
    site.step(json!({"action": "click", "target": {"name": "Ask"}, "dialog": "dismiss"})).await;
    site.act("wait", "status", "false null").await;
    let shown = site.page.take_dialogs();
    assert_eq!(shown.iter().map(|dialog| dialog.accepted).collect::<Vec<_>>(), [true, true, true, true, false, false]);
    assert_eq!((shown[1].kind.as_str(), shown[1].message.as_str()), ("confirm", "Really?"));
}

#[tokio::test]
async fn steps_follow_a_new_tab_and_return_when_it_closes() {
    let site = Site::open("flow").await;
    for (opener, url) in [("Popup", "http://shop.test/done"), ("Bank", "http://bank.test/done")] {
        site.click(opener).await;
        site.act("wait", "status", "Done").await;
        assert_eq!(site.page.url().await.unwrap(), url);
        site.click("Close").await;
        site.act("wait", "button", "Rehearse").await;
    }
    site.click("Popup").await;
    site.act("wait", "status", "Done").await;
    site.page.switch_tab(1).await.unwrap();
    site.click("Rehearse").await;
    site.page.screenshot().await.unwrap();
    let tabs = site.page.tabs().await.unwrap();
    let tabs: Vec<_> = tabs.iter().map(|tab| (tab.tab, tab.title.as_str(), tab.current)).collect();
    assert_eq!(tabs, [(1, "flow", true), (4, "done", false)]);
    site.page.close_tab(1).await.unwrap();
    site.page.close_tab(4).await.unwrap();
    assert_eq!(site.page.switch_tab(4).await.unwrap_err().code, "tab_not_found");
    assert_eq!(site.page.observe().await.unwrap_err().code, "tab_closed");
    site.step(json!({"action": "open", "url": "http://shop.test/done"})).await;
    site.act("wait", "status", "Done").await;
}

#[tokio::test]
async fn open_takes_only_web_addresses_and_reports_a_network_error() {
    let site = Site::open("missing").await;
    for url in ["file:///", "javascript:1", "data:text/html,x", "chrome://version", "shop.test"] {
        assert_eq!(site.attempt(json!({"action": "open", "url": url})).await.unwrap_err().code, "bad_url", "{url}");
    }
    // Bound, so that the port is ours, and never listening.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let cut_off = site.browser.context(dead.local_addr().unwrap(), Arc::default()).await.unwrap();
    let open = serde_json::from_value(json!({"action": "open", "url": format!("http://{}/done", site.proxy)})).unwrap();
    let error = cut_off.perform(&open, &Default::default()).await.unwrap_err();
    assert!(error.code == "unreachable" && error.message.contains("ERR_PROXY_CONNECTION_FAILED"), "{error}");
}

#[tokio::test]
async fn a_new_tab_whose_first_request_is_held_counts_as_loading() {
    let site = Site::open("flow").await;
    site.click("Apart").await;
    assert!(site.page.is_loading());
    site.posts(1).await;
    assert!(site.page.is_loading());
    site.release.add_permits(1);
    site.click("Next").await;
    assert_eq!(site.posts(2).await[1].body, "from=done");
    eventually(async || !site.page.is_loading()).await;
}

#[tokio::test]
async fn a_pages_workers_start() {
    let site = Site::open("done").await;
    // Service workers need a secure context, which the test's own loopback address is.
    site.step(json!({"action": "open", "url": format!("http://{}/done", site.proxy)})).await;
    assert_eq!(site.evaluate("new Promise(r => new Worker('worker.js').onmessage = e => r(e.data))").await, 1);
    let registered =
        "navigator.serviceWorker.register('worker.js').then(() => navigator.serviceWorker.ready).then(() => 2)";
    assert_eq!(site.evaluate(registered).await, 2);
}
