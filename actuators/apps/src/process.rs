//! A jailed program that answers JSON lines. Whatever it prints, the host keeps a bounded amount of it.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use sendonce_actuators::secrets::Secrets;
use sendonce_core::{Error, Result, text};
use sendonce_python::jail::Jailed;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, Command};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::cell::Cell;
use crate::version::Version;
use crate::{mcp, program};

pub const LONGEST_LINE: usize = 8 << 20;
pub const START_TIME: Duration = Duration::from_secs(60);
const LONGEST_LOG_LINE: usize = 64 << 10;
const KEPT_LOG_LINES: usize = 20;
/// For what a program that has exited left in its pipes.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// What the program answered: a result as JSON, or the text of its own error. Secrets are taken out of both.
pub type Reply = Result<String, String>;

/// Dropping it kills the program.
pub struct Process {
    pub app: Arc<Version>,
    state: Arc<State>,
    _stopper: DropGuard,
}

struct State {
    name: String,
    secrets: Arc<Secrets>,
    echo: bool,
    input: mpsc::Sender<String>,
    /// By ids that cannot be guessed, so that text which the app merely prints is never taken for an answer.
    waiting: Mutex<HashMap<String, oneshot::Sender<Reply>>>,
    log: Mutex<VecDeque<String>>,
    cause: OnceLock<String>,
    stop: CancellationToken,
    ended: CancellationToken,
}

#[derive(Deserialize)]
struct Message<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<String>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<serde_json::Value>,
}

impl Process {
    /// Returns once the app answers, which it does after its hooks. `echo` shows its log.
    pub async fn start(mut cell: Cell, echo: bool) -> Result<Self> {
        let command = program::of(&mut cell).await?;
        let process = Self::spawn(cell, command, echo)?;
        let greeting = async {
            if process.app.is_server() {
                mcp::greet(&process).await
            } else {
                process.invoke("", "null").await.map(drop)
            }
        };
        let greeted = tokio::time::timeout(START_TIME, greeting).await;
        let Err(why) = greeted.unwrap_or_else(|_| Err(process.with_log("it did not answer within a minute"))) else {
            return Ok(process);
        };
        let hint = if why.contains("berth_sdk") && why.contains("No module") {
            "Install berthos-sdk into python3, or into the Python that SENDONCE_PYTHON names."
        } else {
            "Set SENDONCE_LOG=debug to see all that it prints. docs/apps.md says what its jail allows."
        };
        Err(Error::new("start_failed", format!("{} did not start: {why}", process.app.name), hint))
    }

    pub fn spawn(cell: Cell, command: Command, echo: bool) -> Result<Self> {
        let (jailed, (input, lines)) = (cell.jail.spawn(command)?, mpsc::channel(16));
        let (app, secrets, stop) = (cell.app.clone(), cell.secrets.clone(), cell.stop.clone());
        let (waiting, log, cause, ended) = Default::default();
        let state = Arc::new(State { name: app.name.clone(), secrets, echo, input, waiting, log, cause, stop, ended });
        tokio::spawn(state.clone().attend(jailed, lines, cell));
        Ok(Self { app, _stopper: state.stop.clone().drop_guard(), state })
    }

    /// The outer error says why no answer came.
    pub async fn invoke(&self, export: &str, input: &str) -> Result<Reply, String> {
        let export = json!(export);
        if self.app.is_server() {
            let arguments = if input == "null" { "{}" } else { input };
            return self.request("tools/call", &format!(r#"{{"name":{export},"arguments":{arguments}}}"#)).await;
        }
        self.exchange(&format!(r#""export":{export},"input":{input}"#)).await
    }

    /// JSON-RPC, for an MCP server.
    pub async fn request(&self, method: &str, params: &str) -> Result<Reply, String> {
        self.exchange(&format!(r#""jsonrpc":"2.0","method":"{method}","params":{params}"#)).await
    }

    pub async fn notify(&self, method: &str) {
        let _ = self.state.input.send(json!({ "jsonrpc": "2.0", "method": method }).to_string()).await;
    }

    async fn exchange(&self, members: &str) -> Result<Reply, String> {
        let (id, (answer, answered)) =
            (format!("\"{}\"", hex::encode(sendonce_ledger::random::<12>())), oneshot::channel());
        let line = format!(r#"{{"id":{id},{members}}}"#);
        self.state.waiting.lock().insert(id, answer);
        let _ = self.state.input.send(line).await;
        tokio::select! {
            biased;
            Ok(reply) = answered => Ok(reply),
            why = self.ended() => Err(why),
        }
    }

    pub fn is_alive(&self) -> bool {
        !self.state.stop.is_cancelled()
    }

    pub fn kill(&self, why: &str) {
        self.state.end(why.into());
    }

    /// Waits for its end, and says why that came.
    pub async fn ended(&self) -> String {
        self.state.ended.cancelled().await;
        self.with_log(self.cause())
    }

    pub fn cause(&self) -> &str {
        self.state.cause.get().map_or("it was stopped", String::as_str)
    }

    /// Its latest lines.
    pub fn log(&self) -> Vec<String> {
        self.state.log.lock().iter().map(|line| self.state.secrets.redact(line)).collect()
    }

    fn with_log(&self, why: &str) -> String {
        let last = self.log().into_iter().rfind(|line| !line.starts_with("[berth:runtime]"));
        let short = |line: String| text::quote(&line.chars().take(500).collect::<String>());
        last.map_or_else(|| why.into(), |line| format!("{why}, and last printed {}", short(line)))
    }
}

pub const SUCCEEDED: &str = "it ended (exit status: 0)";

impl State {
    async fn attend(self: Arc<Self>, mut jailed: Jailed, lines: mpsc::Receiver<String>, cell: Cell) {
        let child = &mut jailed.child;
        if let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        {
            let mut reading = std::pin::pin!(async { tokio::join!(self.read_answers(stdout), self.read_log(stderr)) });
            let running = async {
                let status = tokio::select! {
                    status = child.wait() => (tokio::time::timeout(LAST_WORDS, &mut reading).await, status).1,
                    _ = &mut reading => match tokio::time::timeout(LAST_WORDS, child.wait()).await {
                        Ok(status) => status,
                        Err(_) => return "it closed its output".into(),
                    },
                };
                status.map_or_else(|why| why.to_string(), |status| format!("it ended ({status})"))
            };
            tokio::select! {
                why = running => self.end(why),
                () = write(stdin, lines) => {}
                () = self.stop.cancelled() => {}
            }
        }
        self.stop.cancel();
        let _ = jailed.child.kill().await;
        drop(jailed);
        tokio::task::block_in_place(|| drop(cell));
        self.ended.cancel();
    }

    fn end(&self, why: String) {
        self.cause.get_or_init(|| why);
        self.stop.cancel();
    }

    async fn read_answers(&self, output: impl AsyncRead + Unpin) {
        let mut output = BufReader::new(output);
        while let Some((line, is_whole)) = read_line(&mut output, LONGEST_LINE).await {
            if !is_whole {
                return self.end("it printed a line of over 8 MiB".into());
            }
            self.take(&line);
        }
    }

    fn take(&self, line: &str) {
        let Ok(Message { id: Some(id), method, result, error }) = serde_json::from_str(line) else {
            // An answer after a `print` with no line end, or one with a NaN in it, should not leave its caller waiting.
            let awaited = self.waiting.lock().keys().find(|id| line.contains(*id)).cloned();
            return match (awaited, line.find(r#"{"id""#)) {
                (Some(_), Some(start @ 1..)) => self.take(&line[start..]),
                (Some(id), Some(_)) => self.answer(&id, Ok(String::new())),
                _ => self.note(line),
            };
        };
        if let Some(method) = method {
            // A client that has asked nothing of it still owes an MCP server a reply.
            let refusal = r#""error":{"code":-32601,"message":"not offered"}"#;
            let reply = if method == "ping" { r#""result":{}"# } else { refusal };
            let _ = self.input.try_send(format!(r#"{{"jsonrpc":"2.0","id":{id},{reply}}}"#));
            return;
        }
        if result.is_none() && error.is_none() && line.contains(r#""export""#) {
            return self.note(line);
        }
        let said = |error: serde_json::Value| {
            self.secrets
                .redact(&error.as_str().or(error["message"].as_str()).map_or_else(|| error.to_string(), Into::into))
        };
        self.answer(
            id.get(),
            error.map(said).map_or_else(|| Ok(self.secrets.redact(result.map_or("null", RawValue::get))), Err),
        );
    }

    fn answer(&self, id: &str, reply: Reply) {
        if let Some(caller) = self.waiting.lock().remove(id) {
            let _ = caller.send(reply);
        }
    }

    async fn read_log(&self, output: impl AsyncRead + Unpin) {
        let (mut output, mut at_start) = (BufReader::new(output), true);
        while let Some((line, is_whole)) = read_line(&mut output, LONGEST_LOG_LINE).await {
            if std::mem::replace(&mut at_start, is_whole) {
                self.note(&line);
            }
        }
    }

    /// A long line is left out whole, as a secret that was cut in two would not be recognised.
    fn note(&self, line: &str) {
        let line = if line.len() < LONGEST_LOG_LINE { line.trim_end() } else { "(a line of over 64 KiB)" };
        if self.echo {
            tracing::info!("{}: {}", self.name, text::visible(&self.secrets.redact(line)));
        } else {
            tracing::debug!("{}: {}", self.name, text::visible(&self.secrets.redact(line)));
        }
        let mut log = self.log.lock();
        log.extend((!line.is_empty()).then(|| line.into()));
        if log.len() > KEPT_LOG_LINES {
            log.pop_front();
        }
    }
}

/// Never returns: a program that has closed its input is heard out.
async fn write(mut input: ChildStdin, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await {
        let _ = input.write_all((line + "\n").as_bytes()).await;
    }
}

/// The next line, or its next `most` bytes and `false`.
pub async fn read_line(input: &mut (impl AsyncBufRead + Unpin), most: usize) -> Option<(String, bool)> {
    // Lines that are in the buffer already would never make a flood give way to other work.
    tokio::task::consume_budget().await;
    let mut line = Vec::new();
    let size = input.take(most as u64).read_until(b'\n', &mut line).await.ok().filter(|size| *size > 0)?;
    Some((String::from_utf8_lossy(&line).into(), size < most || line.ends_with(b"\n")))
}
