//! `berth.yml`, checked in full and turned into a [`Version`].

mod lines;
mod node;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sendonce_core::app::{Export, Runtime, Version};
use sendonce_core::document::Document;
use sendonce_core::{Error, Result, text};
use serde_json::json;

use self::node::{Faults, Node};
use crate::code::Code;
use crate::folders::folder;
use crate::governor::EVALUATE;
use crate::hooks::REGISTER;
use crate::names::{self, EXPORT_RULE, NAME_RULE, is_export, is_name};

const FILE: &str = "berth.yml";
const PYTHON_ENTRY: &str = "src/app.py";
pub const WORKSPACE: &str = "/workspace";
const NODE_ENTRIES: [&str; 4] = ["dist/index.js", "src/app.mjs", "src/app.js", "src/index.js"];
const ROOTS: [&str; 4] = [WORKSPACE, "/context", "/tmp", "/app"];
const TYPES: [&str; 5] = ["string", "number", "boolean", "object", "array"];
const LARGEST: usize = 256 << 10;
const MOST_FAULTS: usize = 20;
#[rustfmt::skip]
const KEYS: &[&str] = &[
    "name", "version", "schema_version", "description", "runtime", "capabilities", "exports", "secrets", "governs",
    "governance", "resources", "expose", "on_install", "on_agent_ready",
];

/// The app in a folder. `workspace` gives the folder that stands for `/workspace`, from the app's name.
pub fn load(folder: &Path, workspace: impl Fn(&str) -> PathBuf, install_from: &[String]) -> Result<(Version, Code)> {
    let code = tokio::task::block_in_place(|| Code::read(folder))?;
    Ok((Version { install_from: names::hosts(install_from)?, ..read(&code, workspace)? }, code))
}

fn read(code: &Code, workspace: impl Fn(&str) -> PathBuf) -> Result<Version> {
    let refuse = |message: String| Error::new("bad_manifest", message, "docs/apps.md lists what berth.yml may hold.");
    let bytes = code.file(FILE).filter(|bytes| bytes.len() <= LARGEST);
    let source = text::decode(bytes.ok_or_else(|| refuse(format!("the folder has no {FILE} of up to 256 KiB")))?)?;
    let (document, faults) =
        (Document::parse(&source).map_err(|error| refuse(error.at(FILE).message))?, Faults::default());
    let version = version(&Node::root(&document, &faults), code, workspace);
    let placed = |(path, why): (Vec<String>, String)| {
        (lines::line_of(&source, &path), format!("{} {why}", text::word(&text::clip(&path.join(".")))))
    };
    let mut faults: Vec<_> = faults.into_inner().into_iter().take(MOST_FAULTS).map(placed).collect();
    faults.sort();
    let faults: Vec<_> = faults.iter().map(|(line, why)| format!("{FILE}:{line}: {why}")).collect();
    if faults.is_empty() { Ok(version) } else { Err(refuse(faults.join("; "))) }
}

fn version(root: &Node, code: &Code, workspace: impl Fn(&str) -> PathBuf) -> Version {
    root.only(KEYS);
    let name = root.get("name").required().text(NAME_RULE, is_name).unwrap_or_default();
    let mut app = Version::new(name, runtime(&root.get("runtime"), code), workspace(name));
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|c| c.is_ascii_digit());
    let is_release = |text: &str| text.split('.').map(is_number).eq([true; 3]);
    app.version = root.get("version").required().text("like 1.0.0", is_release).unwrap_or_default().into();
    root.get("schema_version").bare("1", |number: &u8| *number == 1);
    app.description = root.get("description").text("text", |_| true).unwrap_or_default().into();
    app.code = Some(code.digest());
    for node in root.get("capabilities").items() {
        let said = node.text("namespace:action:scope", is_capability);
        said.and_then(|said| grant(&mut app, said).err()).into_iter().for_each(|why| node.fault(why));
    }
    for node in root.get("exports").items() {
        let export = export(&node, &app.description);
        if app.export(&export.name).is_ok() {
            node.get("name").fault("is repeated");
        }
        app.exports.push(export);
    }
    let is_variable = |name: &str| {
        name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let secrets = root.get("secrets").items();
    app.secrets =
        secrets.iter().filter_map(|node| node.text("a variable's name", is_variable)).map(Into::into).collect();
    app.governs = root.get("governs").flag();
    if app.governs && app.export(EVALUATE).is_err() {
        root.get("governs").fault(format!("needs an export named {EVALUATE}"));
    }
    root.get("governance").only(&["exempt"]);
    app.exempt = root.get("governance").get("exempt").flag();
    resources(&root.get("resources"), &mut app);
    expose(&root.get("expose"), &app);
    let commands = |hook| {
        let is_command = |text: &str| !text.trim().is_empty() && !text.contains('\0');
        let commands = root.get(hook).items().into_iter().filter_map(|node| node.text("a command", is_command));
        commands.filter(|command| *command != REGISTER).map(Into::into).collect()
    };
    Version { on_install: commands("on_install"), on_agent_ready: commands("on_agent_ready"), ..app }
}

/// It asks for a port on which to watch the app's browser or terminal. For an app that has neither, it asks for nothing.
fn expose(node: &Node, app: &Version) {
    node.only(&["browser", "terminal", "preview"]);
    let has = |namespace: &&str| app.unmet.iter().any(|said| said.split(':').next() == Some(namespace));
    for (key, shows) in
        [("browser", &["browser"][..]), ("terminal", &["terminal"]), ("preview", &["browser", "terminal"])]
    {
        if node.get(key).flag() && shows.iter().any(has) {
            node.get(key).fault("cannot be true: nothing in a jail may listen on a port");
        }
    }
}

fn runtime(node: &Node, code: &Code) -> Runtime {
    let python = code.file(PYTHON_ENTRY).map(|_| Runtime::Python);
    let script = NODE_ENTRIES.into_iter().find(|entry| code.file(entry).is_some());
    let script = script.map(|entry| Runtime::Node { entry: entry.into() });
    let (found, entries) = match node.text("python or node", |name| ["python", "node"].contains(&name)) {
        Some("python") => (python, PYTHON_ENTRY.into()),
        Some(_) => (script, NODE_ENTRIES.join(", ")),
        None => (python.or(script), format!("{PYTHON_ENTRY}, {}", NODE_ENTRIES.join(", "))),
    };
    found.unwrap_or_else(|| {
        node.fault(format!("needs an entry file, and the folder has none of {entries}"));
        Runtime::Python
    })
}

fn is_capability(said: &str) -> bool {
    let is_word =
        |part: &str| !part.is_empty() && part.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'));
    let parts: Vec<_> = said.splitn(3, ':').collect();
    matches!(parts[..], [namespace, action, scope] if is_word(namespace) && is_word(action) && !scope.is_empty())
        && !said.contains(text::is_invisible)
}

fn grant(app: &mut Version, said: &str) -> Result<(), String> {
    match said.splitn(3, ':').collect::<Vec<_>>()[..] {
        ["filesystem", action @ ("read" | "write"), scope] => {
            let (path, write) = (scope.strip_suffix("/*").unwrap_or(scope), action == "write");
            let is_plain = path.split('/').skip(1).all(|part| !["", ".", ".."].contains(&part)) && !path.contains('*');
            let under = |root: &str| Path::new(path).strip_prefix(root).ok();
            if !is_plain || ROOTS.into_iter().find_map(under).is_none() {
                return Err(format!("must name a plain path at or under one of {}", ROOTS.join(", ")));
            }
            match (under(WORKSPACE), under("/app")) {
                _ if write && path.split('/').any(|part| part == "node_modules") => {
                    return Err("may not write to node_modules".into());
                }
                (Some(inner), _) => app.folders.push(folder(&app.workspace.join(inner), write)),
                // An app reads its own code anyway, and never writes it.
                (_, Some(_)) => app.unmet.extend(write.then(|| said.into())),
                _ => app.folders.push(folder(Path::new(path), write)),
            }
        }
        ["network", "host", host] => {
            app.hosts.push(names::host(host).map_err(|_| "must name a host, such as api.example or *.example")?)
        }
        ["network", "connect", port] if port == "*" || port.parse::<u16>().is_ok() => {
            app.hosts.push(format!("*:{port}"))
        }
        ["network", "connect", _] => return Err("must name a port or *".into()),
        ["app", "invoke", name] if is_name(name) && name != app.name => app.siblings.push(name.into()),
        ["app", "invoke", _] => return Err("must name one other app".into()),
        ["process", "spawn", "*"] => app.processes = true,
        _ => app.unmet.push(said.into()),
    }
    Ok(())
}

fn export(node: &Node, description: &str) -> Export {
    node.only(&["name", "description", "input", "output"]);
    let name = node.get("name").required().text(EXPORT_RULE, is_export);
    let fields = |side: Node| -> BTreeMap<String, String> {
        let kind = |key| side.get(key).required().text(&TYPES.join(" or "), |kind| TYPES.contains(&kind));
        side.keys().into_iter().filter_map(|key| Some((key.into(), kind(key)?.into()))).collect()
    };
    let input = fields(node.get("input")).into_iter().map(|(name, kind)| (name, json!({ "type": kind })));
    Export {
        name: name.unwrap_or_default().into(),
        description: node.get("description").text("text", |_| true).unwrap_or(description).into(),
        schema: json!({ "type": "object", "properties": input.collect::<serde_json::Map<_, _>>() }).to_string(),
        output: fields(node.get("output")),
    }
}

fn resources(node: &Node, app: &mut Version) {
    node.only(&["cpu", "memory_mb", "gpu", "pids"]);
    let cores = node.get("cpu").bare("a number of cores from 0.01", |cores: &f64| (0.01..1e6).contains(cores));
    let count = |key| node.get(key).bare("a whole number over 0", |it: &u32| *it > 0);
    (app.millicores, app.memory_mb, app.pids) =
        (cores.map(|it| (it * 1000.0).round() as u32), count("memory_mb"), count("pids"));
    if count("gpu").is_some() {
        node.get("gpu").fault("cannot be given: a jail reaches no device");
    }
}
