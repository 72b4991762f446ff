//! Pins the state of a Git repository.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use schemars::JsonSchema;
use sendonce_core::{Error, Result, text};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::process::Command;

const PATIENCE: Duration = Duration::from_secs(120);
/// The same changes must give the same digest, whatever a user has set.
const DIFF: &[&str] = &[
    "diff-index",
    "--patch",
    "--binary",
    "--full-index",
    "--no-ext-diff",
    "--no-textconv",
    "--no-renames",
    "HEAD",
    "--",
];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Project {
    pub commit: String,
    pub tree: String,
    /// The BLAKE3 of the changes to tracked files. Null if there are none.
    pub diff: Option<String>,
    /// Whether there are files that Git neither tracks nor ignores. Their content is not pinned.
    pub untracked: bool,
}

/// The operator chooses it, and never an agent.
pub fn folder() -> PathBuf {
    std::env::var_os("SENDONCE_PROJECT").filter(|path| !path.is_empty()).map_or(".".into(), PathBuf::from)
}

/// `None` where there is no Git, no repository or no commit. The ledger's own files do not count as untracked.
pub async fn pin(folder: &Path, ledger: &Path) -> Result<Option<Project>> {
    let pinned = tokio::time::timeout(PATIENCE, read(folder, ledger)).await;
    pinned.unwrap_or_else(|_| Err("git does not answer".into())).map_err(|why| {
        let hint = "Check that `git status` works there, or name another folder in SENDONCE_PROJECT.";
        Error::new("project_unreadable", format!("the project cannot be pinned: {}", text::clip(why.trim())), hint)
    })
}

async fn read(folder: &Path, ledger: &Path) -> Result<Option<Project>, String> {
    // Starting Git would be most of the cost of saving a small state.
    let is_outside = |folder: PathBuf| !folder.ancestors().any(|above| above.join(".git").exists());
    let Some(program) = program().filter(|_| !folder.canonicalize().is_ok_and(is_outside)) else { return Ok(None) };
    let git = |folder: &Path, arguments: &[&str]| git(&program, folder, arguments);
    let head = git(folder, &["rev-parse", "--show-toplevel", "HEAD", "HEAD^{tree}"]).output().await;
    let head = head.map_err(|why| why.to_string())?;
    let [said, complaint] = [&head.stdout, &head.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    if complaint.contains("not a git repository") || complaint.contains("unknown revision") {
        return Ok(None);
    }
    let (true, [tree, commit, root]) =
        (head.status.success(), &said.trim_end().rsplitn(3, '\n').collect::<Vec<_>>()[..])
    else {
        return Err(complaint.into());
    };
    let mut others = git(root.as_ref(), &["ls-files", "--others", "--exclude-standard", "--"]);
    if let Some(inside) = ledger.canonicalize().ok().as_deref().and_then(|ledger| ledger.strip_prefix(root).ok()) {
        others.arg(format!(":(exclude,literal){}", inside.display()));
    }
    let (diff, others) = tokio::try_join!(digest(git(root.as_ref(), DIFF)), digest(others))?;
    Ok(Some(Project { commit: (*commit).into(), tree: (*tree).into(), diff, untracked: others.is_some() }))
}

/// Given only a name and a new environment, the standard library would fork this whole process to look for it.
fn program() -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join("git")).find(|path| path.is_file())
}

/// It gets none of the host's secrets, and takes no lock from whoever works in the repository.
fn git(program: &Path, folder: &Path, arguments: &[&str]) -> Command {
    let mut git = Command::new(program);
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=true", "-C"]);
    git.arg(folder).args(arguments).env_clear();
    git.envs(["PATH", "HOME"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
    git.stdin(Stdio::null()).kill_on_drop(true);
    git
}

/// Of all that a command prints, or `None` if it prints nothing.
async fn digest(mut command: Command) -> Result<Option<String>, String> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().map_err(|why| why.to_string())?;
    let (mut hasher, mut block) = (blake3::Hasher::new(), vec![0; 1 << 16]);
    while let Some(out) = &mut child.stdout
        && let length @ 1.. = out.read(&mut block).await.map_err(|why| why.to_string())?
    {
        hasher.update(&block[..length]);
    }
    match child.wait().await.map_err(|why| why.to_string())? {
        status if status.success() => Ok((hasher.count() > 0).then(|| hasher.finalize().to_string())),
        status => Err(format!("git ended with {status}")),
    }
}
