//! A jailed program that answers JSON lines.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use sendonce_core::app::Version;
use sendonce_core::document::Document;
use sendonce_core::{Error, Result};
use sendonce_python::jail::Jailed;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, Command};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::cell::Cell;
use crate::errands::Errands;
use crate::hooks::Shell;
use crate::log::{Log, ending, read_line};
use crate::{mcp, program};

pub const LONGEST_LINE: usize = 8 << 20;
/// The caller of an export, where that is no sibling.
pub const HOST: &str = "host";
pub const START_TIME: Duration = Duration::from_secs(60);
/// For what a program that has exited left in its pipes.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// What the program answered: a result as JSON, or the text of its own error. Secrets are taken out of both.
pub type Reply = Result<String, String>;

/// Dropping it kills the program.
pub struct Process {
    pub app: Arc<Version>,
    pub errands: Errands,
    state: Arc<State>,
    _stopper: DropGuard,
}

struct State {
    log: Arc<Log>,
    input: mpsc::Sender<String>,
    /// By ids that cannot be guessed, so that text which the app merely prints is never taken for an answer.
    waiting: Mutex<HashMap<String, oneshot::Sender<Reply>>>,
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
    /// Returns once the app answers, which it does after its own hooks, and the manifest's have run.
    pub async fn start(mut cell: Cell) -> Result<Self> {
        let command = program::of(&mut cell).await?;
        let (shell, process) = (Shell::beside(&cell, &command), Self::spawn(cell, command)?);
        let greeting = async {
            if process.app.is_server() {
                mcp::greet(&process).await
            } else {
                process.invoke("", "null", None).await.map(drop)
            }
        };
        let greeted = tokio::time::timeout(START_TIME, greeting).await;
        let Err(why) = greeted.unwrap_or_else(|_| Err(process.state.log.after("it did not answer within a minute")))
        else {
            return shell.run("on_agent_ready", &process.app.on_agent_ready).await.map(|()| process);
        };
        let hint = if why.contains("berth_sdk") && why.contains("No module") {
            "Install berthos-sdk into python3, or into the Python that SENDONCE_PYTHON names."
        } else {
            "Set SENDONCE_LOG=debug to see all that it prints. docs/apps.md says what its jail allows."
        };
        Err(Error::new("start_failed", format!("{} did not start: {why}", process.app.name), hint))
    }

    pub fn spawn(cell: Cell, command: Command) -> Result<Self> {
        let (jailed, (input, lines)) = (cell.jail.spawn(command)?, mpsc::channel(16));
        let (app, log, stop) = (cell.app.clone(), cell.log.clone(), cell.stop.clone());
        let (errands, (waiting, cause, ended)) = (cell.errands.clone(), Default::default());
        let state = Arc::new(State { log, input, waiting, cause, stop, ended });
        tokio::spawn(state.clone().attend(jailed, lines, cell));
        Ok(Self { app, errands, _stopper: state.stop.clone().drop_guard(), state })
    }

    /// `caller` is the sibling that asks. The outer error says why no answer came.
    pub async fn invoke(&self, export: &str, input: &str, caller: Option<&str>) -> Result<Reply, String> {
        let export = json!(export);
        if self.app.is_server() {
            let arguments = if input == "null" { "{}" } else { input };
            return self.request("tools/call", &format!(r#"{{"name":{export},"arguments":{arguments}}}"#)).await;
        }
        let caller = json!(caller.unwrap_or(HOST));
        self.exchange(&format!(r#""export":{export},"input":{input},"caller":{caller}"#)).await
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
        self.state.log.after(self.cause())
    }

    pub fn cause(&self) -> &str {
        self.state.cause.get().map_or("it was stopped", String::as_str)
    }
}

impl State {
    async fn attend(self: Arc<Self>, mut jailed: Jailed, lines: mpsc::Receiver<String>, cell: Cell) {
        let child = &mut jailed.child;
        if let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        {
            let mut reading = std::pin::pin!(async { tokio::join!(self.read_answers(stdout), self.log.read(stderr)) });
            let running = async {
                let status = tokio::select! {
                    status = child.wait() => (tokio::time::timeout(LAST_WORDS, &mut reading).await, status).1,
                    _ = &mut reading => match tokio::time::timeout(LAST_WORDS, child.wait()).await {
                        Ok(status) => status,
                        Err(_) => return "it closed its output".into(),
                    },
                };
                ending(status)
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
                _ => self.log.note(line),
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
            return self.log.note(line);
        }
        let said = |error: serde_json::Value| {
            self.log
                .secrets
                .redact(&error.as_str().or(error["message"].as_str()).map_or_else(|| error.to_string(), Into::into))
        };
        self.answer(
            id.get(),
            error.map(said).map_or_else(|| Ok(self.log.secrets.redact(result.map_or("null", RawValue::get))), Err),
        );
    }

    fn answer(&self, id: &str, reply: Reply) {
        if let Some(caller) = self.waiting.lock().remove(id) {
            let _ = caller.send(reply);
        }
    }
}

/// Never returns: a program that has closed its input is heard out.
async fn write(mut input: ChildStdin, mut lines: mpsc::Receiver<String>) {
    while let Some(line) = lines.recv().await {
        let _ = input.write_all((line + "\n").as_bytes()).await;
    }
}

/// Whether it is JSON that any reader takes.
pub fn is_readable(json: &str) -> bool {
    serde_json::from_str::<&RawValue>(json).is_ok() && Document::fits_depth(json)
}
