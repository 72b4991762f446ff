//! These look at processes through /proc.
#![cfg(target_os = "linux")]

use std::path::PathBuf;
use std::process::Stdio;

use sendonce_actuators::browser::Browser;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::site::{Site, eventually};

const ROLE: &str = "SENDONCE_TEST_HOST";

/// The folders in /proc of the processes whose `file` mentions the text.
fn processes(file: &str, text: &str) -> Vec<PathBuf> {
    let all = std::fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    all.filter(|path| std::fs::read(path.join(file)).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)))
        .collect()
}

/// Runs a test again in a process of its own, where it plays the host.
fn rerun(test: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    command.args([test, "--nocapture"]).env(ROLE, "1").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

/// Returns the host, and its Chromium's folder in /proc and profile.
async fn start_host(test: &str) -> (tokio::process::Child, PathBuf, String) {
    let mut host = rerun(test).spawn().unwrap();
    let mut lines = BufReader::new(host.stdout.as_mut().unwrap()).lines();
    while !lines.next_line().await.unwrap().unwrap().ends_with("ready") {}
    let chromium = processes("status", &format!("PPid:\t{}\n", host.id().unwrap())).remove(0);
    let arguments = std::fs::read_to_string(chromium.join("cmdline")).unwrap();
    let profile = arguments.split(['\0', ' ']).find_map(|argument| argument.strip_prefix("--user-data-dir="));
    (host, chromium, profile.unwrap().to_owned())
}

/// Keeps a page open until standard input ends.
async fn be_host() {
    let site = Site::open("done").await;
    println!("ready");
    tokio::io::stdin().read_to_end(&mut Vec::new()).await.unwrap();
    site.browser.close().await;
}

#[tokio::test]
async fn a_killed_host_leaves_no_chromium_and_the_next_removes_its_profile() {
    if std::env::var_os(ROLE).is_some() {
        return be_host().await;
    }
    let (mut host, _, profile) = start_host("a_killed_host").await;
    assert!(processes("cmdline", &profile).len() > 1);
    host.kill().await.unwrap();
    eventually(async || processes("cmdline", &profile).is_empty()).await;
    let _next = Browser::launch("").await.unwrap();
    eventually(async || !std::fs::exists(&profile).unwrap()).await;
}

#[tokio::test]
async fn closing_removes_every_process_and_file() {
    if std::env::var_os(ROLE).is_some() {
        return be_host().await;
    }
    let (mut host, chromium, profile) = start_host("closing_removes").await;
    drop(host.stdin.take());
    assert!(host.wait().await.unwrap().success() && !chromium.exists());
    eventually(async || processes("cmdline", &profile).is_empty()).await;
    assert!(!std::fs::exists(&profile).unwrap());
}

#[tokio::test]
async fn a_crashed_page_is_an_error_and_can_be_opened_again() {
    if std::env::var_os(ROLE).is_some() {
        let site = Site::open("done").await;
        println!("ready");
        eventually(async || site.page.observe().await.is_err_and(|error| error.code == "page_crashed")).await;
        site.step(json!({"action": "open", "url": "http://shop.test/done"})).await;
        site.act("wait", "status", "Done").await;
        return;
    }
    let (mut host, _, profile) = start_host("a_crashed_page").await;
    let renderers = processes("cmdline", "--type=renderer");
    for renderer in processes("cmdline", &profile).iter().filter(|process| renderers.contains(process)) {
        let id = renderer.file_name().unwrap().to_string_lossy().parse().unwrap();
        let _ = nix::sys::signal::kill(nix::unistd::Pid::from_raw(id), nix::sys::signal::SIGKILL);
    }
    assert!(host.wait().await.unwrap().success());
}

#[tokio::test]
async fn chromium_requests_nothing_of_its_own_and_its_end_is_an_error() {
    let site = Site::open("form").await;
    site.set("fill", "Note", "mispeled").await.unwrap();
    site.click("Save").await;
    site.posts(1).await;
    let lines: Vec<_> = site.seen.borrow().iter().map(|seen| seen.line.clone()).collect();
    assert!(lines.iter().all(|line| line.contains(" http://shop.test/")), "{lines:?}");
    assert!(site.browser.is_alive());
    let (waiting, ()) =
        tokio::join!(site.attempt(json!({"action": "wait", "target": {"name": "Never"}})), site.browser.close());
    assert_eq!(waiting.unwrap_err().code, "browser_exited");
    assert!(!site.browser.is_alive());
}

#[tokio::test]
async fn chromium_inherits_no_variable_and_a_failure_to_start_says_why() {
    if let Ok(expected) = std::env::var(ROLE) {
        let error = Browser::launch("").await.err().unwrap().to_string();
        return assert!(error.ends_with(&expected), "{error}");
    }
    let broken = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/no-chromium.sh");
    for (program, expected) in [(broken, "\"inherited nothing\" (chromium_failed)"), ("/absent", "(chromium_missing)")]
    {
        let host = rerun("inherits_no_variable").env(ROLE, expected).env("SENDONCE_CHROMIUM", program).output().await;
        assert!(String::from_utf8_lossy(&host.unwrap().stdout).contains("1 passed"), "{program}");
    }
}
