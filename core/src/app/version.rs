//! An app as it was added: its code, its exports, and all that it is given.
//!
//! Signed statements hold its digest and its powers. So a new field is left out when empty, and no line is reworded.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, Result, cbor, text};

const USUAL_TIME_MS: u64 = 300_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub name: String,
    pub version: String,
    pub description: String,
    pub runtime: Runtime,
    /// The digest of its files. A server that is installed on the host has none.
    pub code: Option<String>,
    pub exports: Vec<Export>,
    pub workspace: PathBuf,
    pub folders: Vec<Folder>,
    /// Globs for `HOST` or `HOST:PORT`.
    pub hosts: Vec<String>,
    pub siblings: Vec<String>,
    pub secrets: Vec<String>,
    pub processes: bool,
    pub governs: bool,
    pub exempt: bool,
    pub memory_mb: Option<u32>,
    pub timeout_ms: u64,
    /// What it declares and this host does not provide.
    pub unmet: Vec<String>,
    /// Thousandths of a core.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub millicores: Option<u32>,
    /// Processes and threads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pids: Option<u32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on_install: Vec<String>,
    /// Globs like `hosts`, for `on_install` to download from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub install_from: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on_agent_ready: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Python,
    Node { entry: String },
    Mcp { command: Vec<String>, variables: BTreeMap<String, String> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Export {
    pub name: String,
    pub description: String,
    /// The JSON Schema of its input.
    pub schema: String,
    /// The JSON type of each field of its result.
    pub output: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Folder {
    pub path: PathBuf,
    pub write: bool,
}

pub fn digest(value: &impl Serialize) -> String {
    digest_of(&cbor::encode(value))
}

pub(super) fn digest_of(encoded: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(encoded)))
}

impl Version {
    /// One that is given nothing.
    pub fn new(name: &str, runtime: Runtime, workspace: PathBuf) -> Self {
        Self {
            name: name.into(),
            version: String::new(),
            description: String::new(),
            runtime,
            code: None,
            exports: Vec::new(),
            workspace,
            folders: Vec::new(),
            hosts: Vec::new(),
            siblings: Vec::new(),
            secrets: Vec::new(),
            processes: false,
            governs: false,
            exempt: false,
            memory_mb: None,
            timeout_ms: USUAL_TIME_MS,
            unmet: Vec::new(),
            millicores: None,
            pids: None,
            on_install: Vec::new(),
            install_from: Vec::new(),
            on_agent_ready: Vec::new(),
        }
    }

    /// Covers the code and all that it is given.
    pub fn digest(&self) -> String {
        digest(self)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms)
    }

    pub fn is_server(&self) -> bool {
        matches!(self.runtime, Runtime::Mcp { .. })
    }

    pub fn export(&self, name: &str) -> Result<&Export> {
        self.exports.iter().find(|export| export.name == name).ok_or_else(|| {
            let names: Vec<_> = self.exports.iter().map(|export| &*export.name).collect();
            let message = format!("{} has no export {}", self.name, text::quote(&text::clip(name)));
            Error::new("bad_export", message, format!("It has: {}.", names.join(", ")))
        })
    }

    /// One line for each thing that it gets beyond an empty jail. Any of them takes an approver's signature.
    pub fn powers(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Runtime::Mcp { command, variables } = &self.runtime {
            lines.push(format!("run {}", command.iter().map(|word| text::word(word)).collect::<Vec<_>>().join(" ")));
            lines.extend(
                variables.iter().map(|(name, value)| format!("have {}={}", text::word(name), text::quote(value))),
            );
        }
        [lines, self.grants()].concat()
    }

    /// The same without a server's command line and variables.
    pub fn grants(&self) -> Vec<String> {
        let folder = |Folder { path, write }: &Folder| {
            format!("{} {}", if *write { "read and write" } else { "read" }, text::word(&path.to_string_lossy()))
        };
        let mut lines: Vec<_> = self.folders.iter().map(folder).collect();
        lines.extend(self.hosts.iter().map(|host| format!("reach {host} through the gate, under policy")));
        lines.extend(self.install_from.iter().map(|host| format!("download from {host} to install, under policy")));
        lines.extend(self.siblings.iter().map(|name| format!("call the app {name}, under policy")));
        lines.extend(self.secrets.iter().map(|name| format!("read the secret {}", text::word(name))));
        let others = [
            (self.processes, "start programs inside its jail"),
            (self.governs, "see and refuse the calls to other apps"),
            (self.exempt, "be called without asking the governors"),
        ];
        lines.extend(others.into_iter().filter(|(given, _)| *given).map(|(_, line)| line.into()));
        lines
    }
}
