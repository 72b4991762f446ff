//! Tells approvers that something waits, by a webhook or a command.

use std::collections::HashSet;
use std::convert::Infallible;
use std::process::Stdio;
use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method};
use sendonce_actuators::upstream::{Outgoing, Upstream};
use sendonce_core::address::Reach;
use sendonce_core::capability::parse_url;
use sendonce_core::id::{EffectId, RecordId};
use sendonce_core::policy::Policy;
use sendonce_core::{Error, Result};
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use url::Url;

use super::Inbox;
use super::waiting::Row;
use crate::output::count;

const PATIENCE: Duration = Duration::from_secs(30);
/// How long an effect gets to leave under a standing grant before anyone is called to it.
const TO_DRAW: Duration = Duration::from_secs(60);
const MOST_NAMED: usize = 20;
const INHERITED: [&str; 3] = ["PATH", "HOME", "LANG"];

#[derive(clap::Args)]
pub struct Notify {
    /// Gets a POST of JSON when something new waits.
    #[arg(long, value_name = "URL", env = "SENDONCE_WEBHOOK", hide_env_values = true)]
    webhook: Option<String>,
    /// A shell command that gets the same JSON on its standard input.
    #[arg(long, value_name = "COMMAND")]
    notify: Option<String>,
    /// The least time between two notices.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    notify_every: Duration,
    /// Put the new effects' ids and purposes in notices.
    #[arg(long)]
    notify_content: bool,
}

#[derive(Serialize)]
struct Notice<'a> {
    /// Chat services show this field as markup, so it never holds an agent's words.
    text: String,
    url: String,
    waiting: usize,
    new: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    effects: Vec<Named<'a>>,
}

#[derive(Serialize)]
struct Named<'a> {
    id: &'a EffectId,
    purpose: &'a str,
}

pub enum Channel {
    Webhook(Url, Upstream),
    Command(String),
}

impl Notify {
    pub fn channels(&self, policy: &Policy) -> Result<Vec<Channel>> {
        let mut channels: Vec<_> = self.notify.iter().cloned().map(Channel::Command).collect();
        if let Some(url) = &self.webhook {
            // The URL is often a secret, so no message repeats it.
            let refuse = |_| Error::new("bad_url", "the webhook is not a URL", "Give one that starts with https://.");
            let upstream = Upstream::new(&policy.certificates)?;
            channels.push(Channel::Webhook(parse_url(url).map_err(refuse)?, upstream));
        }
        Ok(channels)
    }

    pub async fn run(&self, inbox: &Inbox, channels: &[Channel]) -> Infallible {
        futures::future::join_all(channels.iter().map(|channel| self.keep_telling(inbox, channel))).await;
        std::future::pending().await
    }

    /// What could not be told is told with the next notice.
    async fn keep_telling(&self, inbox: &Inbox, channel: &Channel) {
        let (mut changes, mut told) = (inbox.waiting.rows.subscribe(), HashSet::<RecordId>::new());
        loop {
            let (rows, now) = (changes.borrow_and_update().clone(), inbox.ledger.now());
            let due = rows.all().filter(|row| !row.may_draw || row.updated + TO_DRAW <= now).map(|row| &**row);
            let due: Vec<_> = due.collect();
            let new: Vec<_> = due.iter().copied().filter(|row| !told.contains(&row.rehearsal)).collect();
            if new.is_empty() {
                drop(tokio::time::timeout(TO_DRAW / 4, changes.changed()).await);
                continue;
            }
            let sent = tokio::time::timeout(PATIENCE, channel.send(self.notice(inbox, due.len(), &new))).await;
            match sent.unwrap_or_else(|_| Err("it took over 30 s".into())) {
                Ok(()) => told = due.iter().map(|row| row.rehearsal).collect(),
                Err(why) => tracing::warn!("Approvers could not be told, and it will be tried again: {why}"),
            }
            tokio::time::sleep(self.notify_every.max(Duration::from_secs(1))).await;
        }
    }

    fn notice(&self, inbox: &Inbox, waiting: usize, new: &[&Row]) -> Vec<u8> {
        let named = new.iter().take(if self.notify_content { MOST_NAMED } else { 0 });
        let notice = Notice {
            text: format!("Waiting for approval: {}. {}", count(waiting, "effect"), inbox.address),
            url: inbox.address.to_string(),
            waiting,
            new: new.len(),
            effects: named.map(|row| Named { id: &row.id, purpose: &row.purpose }).collect(),
        };
        [serde_json::to_vec(&notice).unwrap_or_default(), b"\n".into()].concat()
    }
}

impl Channel {
    async fn send(&self, notice: Vec<u8>) -> Result<(), String> {
        match self {
            Self::Webhook(url, upstream) => {
                let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
                let request = Outgoing { method: Method::POST, url: url.clone(), headers, body: notice.into() };
                let answer = upstream.fetch(request, Reach::Anywhere).await;
                let status = answer.map_err(|error| format!("the webhook failed ({})", error.code))?.status;
                if status.is_success() { Ok(()) } else { Err(format!("the webhook answered {status}")) }
            }
            Self::Command(line) => {
                let failed = |why| format!("the command cannot be run: {why}");
                let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
                let mut command = tokio::process::Command::new("/bin/sh");
                command.args(["-c", line]).env_clear().envs(inherited).stdin(Stdio::piped()).stdout(Stdio::null());
                let mut child = command.kill_on_drop(true).spawn().map_err(failed)?;
                if let Some(mut input) = child.stdin.take() {
                    // A command need not read it.
                    drop(input.write_all(&notice).await);
                }
                let status = child.wait().await.map_err(failed)?;
                if status.success() { Ok(()) } else { Err(format!("the command ended with {status}")) }
            }
        }
    }
}
