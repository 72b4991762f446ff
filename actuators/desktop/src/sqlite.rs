//! Counts rows in an app's SQLite file, through the `sqlite3` program, which opens it read-only.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sendonce_core::{Error, Result, text};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::run::finish;

/// What DaVinci Resolve's `Project.db` is counted by: a field, its table, and the `DbType` of its rows.
pub const PROJECT_FIELDS: [(&str, &str, Option<&str>); 8] = [
    ("timeline_video", "Sm2TiItem", Some("Sm2TiVideoClip")),
    ("timeline_audio", "Sm2TiItem", Some("Sm2TiAudioClip")),
    ("timeline_transitions", "Sm2TiItem", Some("Sm2TiTransition")),
    ("media_pool_items", "Sm2MpFolder_Sm2MpMedia", None),
    ("compositions", "Sm2TiCompositionTable", None),
    ("font_render_items", "FontRenderItem", None),
    ("tracks", "Sm2TiTrack", None),
    ("sequences", "Sm2Sequence", None),
];

/// Under the home folder.
const PROJECT_LIBRARIES: [&str; 3] = [
    "Library/Containers/com.blackmagic-design.DaVinciResolveLite/Data/Library/Application Support/Resolve Project Library",
    "Library/Application Support/Blackmagic Design/DaVinci Resolve/Resolve Disk Database",
    ".local/share/DaVinciResolve/Resolve Disk Database",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub path: PathBuf,
    /// By table or, for a project, by field.
    pub counts: BTreeMap<String, i64>,
    is_a_project: bool,
}

impl Snapshot {
    pub fn take(path: &Path, is_a_project: bool) -> Result<Self> {
        let tables: Vec<Row<String>> =
            query(path, "SELECT name AS it FROM sqlite_master WHERE type = 'table' AND rootpage > 0")?;
        let counted: Vec<_> = if is_a_project {
            PROJECT_FIELDS.into_iter().filter(|(_, table, _)| tables.iter().any(|own| own.it == *table)).collect()
        } else {
            tables.iter().map(|table| (&*table.it, &*table.it, None)).collect()
        };
        let count = |(_, table, kind): &(&str, &str, Option<&str>)| {
            let only = kind.map(|kind| format!(" WHERE DbType = {}", literal(kind))).unwrap_or_default();
            format!("((SELECT count(*) FROM \"{}\"{only}))", table.replace('"', "\"\""))
        };
        let rows: Vec<Row<i64>> = match counted.iter().map(count).collect::<Vec<_>>().join(",") {
            none if none.is_empty() => Vec::new(),
            counts => query(path, &format!("SELECT column1 AS it FROM (VALUES {counts})"))?,
        };
        let counts = counted.iter().zip(rows).map(|((name, ..), row)| ((*name).into(), row.it)).collect();
        Ok(Self { path: path.into(), counts, is_a_project })
    }

    /// How many more rows there are now.
    pub fn growth(&self, name: &str) -> Result<i64> {
        let count = |snapshot: &Self| snapshot.counts.get(name).copied();
        let now = count(&Self::take(&self.path, self.is_a_project)?);
        now.map(|now| now - count(self).unwrap_or(0))
            .ok_or_else(|| unreadable(format!("it has no {}", text::quote(name))))
    }
}

#[derive(Deserialize)]
struct Row<T> {
    it: T,
}

/// The project that has the hint as its name, or in it. With no hint, the one that was saved last.
pub fn project(hint: Option<&str>) -> Result<PathBuf> {
    let inside = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let home = std::env::home_dir().unwrap_or_default();
    let users = PROJECT_LIBRARIES.iter().flat_map(|library| inside(home.join(library).join("Resolve Projects/Users")));
    let hint = hint.unwrap_or_default().trim().to_lowercase();
    let rank = |folder: PathBuf| {
        let (name, file) = (folder.file_name()?.to_string_lossy().to_lowercase(), folder.join("Project.db"));
        let saved = file.metadata().ok()?.modified().ok()?;
        (name.contains(&hint) || hint.contains(&name)).then_some((name == hint, saved, file))
    };
    let best = users.flat_map(|user| inside(user.join("Projects"))).filter_map(rank).max();
    best.map(|(.., file)| file).ok_or_else(|| unreadable("no Project.db of DaVinci Resolve was found"))
}

pub fn has_clip_named(project: &Path, part: &str) -> Result<bool> {
    let sql = format!("SELECT 1 AS it FROM Sm2MpMedia WHERE instr(lower(Name), lower({})) LIMIT 1", literal(part));
    Ok(!query::<Row<i64>>(project, &sql)?.is_empty())
}

pub fn clips(project: &Path, limit: u16) -> Result<Vec<serde_json::Value>> {
    let columns = "DbType AS dbtype, Name AS name, Start AS start, Duration AS duration, MediaFilePath AS media_path";
    query(project, &format!("SELECT {columns} FROM Sm2TiItem ORDER BY Start LIMIT {limit}"))
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

fn query<T: DeserializeOwned>(path: &Path, sql: &str) -> Result<Vec<T>> {
    let mut command = Command::new("sqlite3");
    command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).stdin(Stdio::null());
    command.args(["-init", if cfg!(windows) { "NUL" } else { "/dev/null" }, "-safe", "-readonly", "-batch", "-json"]);
    match finish(command.args(["-cmd", ".timeout 2000"]).arg(path).arg(sql), crate::backend::patience())?.trim() {
        "" => Ok(Vec::new()),
        rows => serde_json::from_str(rows).map_err(unreadable),
    }
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::new("database_unreadable", format!("the database cannot be read: {why}"), "Check the path and the names.")
}
