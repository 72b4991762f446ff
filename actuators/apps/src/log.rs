//! What an app prints beside its answers. The host keeps a bounded amount of it.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use parking_lot::Mutex;
use sendonce_actuators::secrets::Secrets;
use sendonce_core::text;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

const LONGEST_LINE: usize = 64 << 10;
/// How lines start that say nothing of a fault: the SDK's own, and what Node prints after an error.
const NOISE: [&str; 3] = ["[berth:runtime]", "    at ", "Node.js v"];

pub struct Log {
    name: String,
    /// Kept out of all that the app says.
    pub secrets: Arc<Secrets>,
    /// Whether it is shown.
    echo: bool,
    last: Mutex<String>,
}

impl Log {
    pub fn new(name: &str, secrets: Arc<Secrets>, echo: bool) -> Self {
        Self { name: name.into(), secrets, echo, last: Mutex::default() }
    }

    pub async fn read(&self, output: impl AsyncRead + Unpin) {
        let (mut output, mut at_start) = (BufReader::new(output), true);
        while let Some((line, is_whole)) = read_line(&mut output, LONGEST_LINE).await {
            if std::mem::replace(&mut at_start, is_whole) {
                self.note(&line);
            }
        }
    }

    /// A long line is left out whole, as a secret that was cut in two would not be recognised.
    pub fn note(&self, line: &str) {
        let line = if line.len() < LONGEST_LINE { line.trim_end() } else { "(a line of over 64 KiB)" };
        if self.echo {
            tracing::info!("{}: {}", self.name, text::visible(&self.secrets.redact(line)));
        } else {
            tracing::debug!("{}: {}", self.name, text::visible(&self.secrets.redact(line)));
        }
        if !line.is_empty() && !NOISE.iter().any(|start| line.starts_with(start)) {
            line.clone_into(&mut self.last.lock());
        }
    }

    /// `why` it ended, with the last thing that it said.
    pub fn after(&self, why: &str) -> String {
        let last: String = self.secrets.redact(&self.last.lock()).chars().take(500).collect();
        if last.is_empty() { why.into() } else { format!("{why}, and last printed {}", text::quote(&last)) }
    }
}

pub fn ending(status: io::Result<ExitStatus>) -> String {
    status.map_or_else(|why| why.to_string(), |status| format!("it ended ({status})"))
}

/// The next line, or its next `most` bytes and `false`.
pub async fn read_line(input: &mut (impl AsyncBufRead + Unpin), most: usize) -> Option<(String, bool)> {
    // Lines that are in the buffer already would never make a flood give way to other work.
    tokio::task::consume_budget().await;
    let mut line = Vec::new();
    let size = input.take(most as u64).read_until(b'\n', &mut line).await.ok().filter(|size| *size > 0)?;
    Some((String::from_utf8_lossy(&line).into(), size < most || line.ends_with(b"\n")))
}
