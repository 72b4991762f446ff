//! Other people's MCP servers. One becomes an app whose exports are the tools that it listed when it was added.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use sendonce_core::app::{Export, Runtime, Version};
use sendonce_core::{Error, Result, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::code::Code;
use crate::folders::folder;
use crate::manifest::WORKSPACE;
use crate::names::{self, EXPORT_RULE, NAME_RULE, is_export, is_name};
use crate::process::{Process, START_TIME};
use crate::{Fleet, program};

const PROTOCOL: &str = "2025-06-18";
const DOWNLOADERS: [&str; 4] = ["npx", "pnpx", "bunx", "uvx"];
const MOST_TOOLS: usize = 1024;
const LARGEST_LIST: usize = 8 << 20;

/// A stdio server, and all that its jail is to allow.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub name: String,
    pub command: Vec<String>,
    /// A folder to copy and pin, in which the command then runs.
    pub code: Option<PathBuf>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub hosts: Vec<String>,
    pub secrets: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub processes: bool,
    pub timeout_ms: Option<u64>,
}

/// What a server says of a tool's safety is not read.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Tool {
    name: String,
    description: Option<String>,
    input_schema: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Page {
    tools: Vec<Tool>,
    next_cursor: Option<String>,
}

impl Server {
    /// Nobody has signed yet, so the server lists its tools with none of its powers.
    pub(crate) async fn examine(self, fleet: &Fleet) -> Result<(Version, Code)> {
        let code = self.code.as_deref().map(|folder| tokio::task::block_in_place(|| Code::read(folder))).transpose()?;
        let mut app = self.version(code.as_ref())?;
        let code = code.unwrap_or_default();
        let process = Process::start(fleet.trial_cell(&app.clone().into(), &code).await?).await?;
        let listed = tokio::time::timeout(START_TIME, tools(&process)).await;
        process.kill("it was only examined");
        process.ended().await;
        app.exports = listed.unwrap_or_else(|_| Err("it took over a minute".into())).map_err(|why| {
            let message = format!("{} did not list its tools: {why}", app.name);
            Error::new("start_failed", message, "Check that the command is an MCP server on standard input and output.")
        })?;
        Ok((app, code))
    }

    fn version(self, code: Option<&Code>) -> Result<Version> {
        let refuse = |message: String| Error::new("bad_app", message, "See `sendonce app wrap --help`.");
        let Self { name, mut command, read, write, hosts, secrets, variables, processes, timeout_ms, .. } = self;
        if !is_name(&name) {
            return Err(refuse(format!("a name is {NAME_RULE}")));
        }
        let program = command.first_mut().ok_or_else(|| refuse("the command is empty".into()))?;
        if let Some(tool) = DOWNLOADERS.iter().find(|tool| code.is_none() && Path::new(program).ends_with(tool)) {
            let hint = "Install the server first, with `npm install` or `pip install`, and wrap the program that this \
                gives, such as node_modules/.bin/NAME.";
            return Err(Error::new("bad_app", format!("{tool} cannot download a server in the jail"), hint));
        }
        if code.is_none_or(|code| code.file(program.trim_start_matches("./")).is_none()) {
            let found = std::path::absolute(program::on_path(program)?).map_err(|why| refuse(why.to_string()))?;
            *program = found.to_string_lossy().into();
        }
        let folders = read.iter().map(|path| folder(path, false)).chain(write.iter().map(|it| folder(it, true)));
        let hosts = names::hosts(&hosts)?;
        let app = Version::new(&name, Runtime::Mcp { command, variables }, WORKSPACE.into());
        let (code, timeout_ms) = (code.map(Code::digest), timeout_ms.unwrap_or(app.timeout_ms));
        Ok(Version { code, folders: folders.collect(), hosts, secrets, processes, timeout_ms, ..app })
    }
}

pub async fn greet(server: &Process) -> Result<(), String> {
    let client = json!({ "name": "sendonce", "version": env!("CARGO_PKG_VERSION") });
    let params = json!({ "protocolVersion": PROTOCOL, "capabilities": {}, "clientInfo": client });
    server.request("initialize", &params.to_string()).await??;
    server.notify("notifications/initialized").await;
    Ok(())
}

async fn tools(server: &Process) -> Result<Vec<Export>, String> {
    let (mut exports, mut params, mut size) = (Vec::new(), json!({}), 0);
    loop {
        let answer = server.request("tools/list", &params.to_string()).await??;
        let Page { tools, next_cursor } = serde_json::from_str(&answer).map_err(|why| why.to_string())?;
        // Each page counts for something, so that empty ones cannot go on for ever.
        size += answer.len().max(1024);
        if exports.len() + tools.len() > MOST_TOOLS || size > LARGEST_LIST {
            return Err("there are over 1,024, or over 8 MiB of them".into());
        }
        for Tool { name, description, input_schema } in tools {
            if !is_export(&name) {
                return Err(format!("the name {} is not {EXPORT_RULE}", text::quote(&text::clip(&name))));
            }
            let (description, schema) = (description.unwrap_or_default(), Value::from(input_schema).to_string());
            exports.push(Export { name, description, schema, output: BTreeMap::new() });
        }
        let Some(cursor) = next_cursor else { return Ok(exports) };
        params = json!({ "cursor": cursor });
    }
}

/// What a tool's result says went wrong, if it is marked as an error.
pub fn complaint(result: &str) -> Option<String> {
    let result: Value = serde_json::from_str(result).ok()?;
    let texts = result["content"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
    (result["isError"] == true).then(|| texts.collect::<Vec<_>>().join(" "))
}
