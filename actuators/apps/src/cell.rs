//! What one run of an app lives in: a copy of its code, a scratch folder, its jail's rules and its sockets.

use std::fs::{self, File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use sendonce_core::app::{Folder, Version};
use sendonce_core::policy::Policy;
use sendonce_core::{Error, Result, text};
use sendonce_python::jail::Jail;
use tempfile::TempDir;
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

use crate::Fleet;
use crate::code::Code;
use crate::errands::Errands;
use crate::folders::resolved;
use crate::install::Installed;
use crate::log::Log;

pub const PROGRAMS: [&str; 2] = ["/usr/bin", "/bin"];
const USUAL_PIDS: u32 = 1024;
const MOST_CONNECTIONS: usize = 16;
/// A folder this young may belong to a process that has yet to lock it.
const YOUNG: Duration = Duration::from_secs(60);
#[cfg(target_os = "linux")]
const ONLY_A_PATH: i32 = nix::libc::O_PATH;
#[cfg(not(target_os = "linux"))]
const ONLY_A_PATH: i32 = 0;

pub struct Cell {
    pub app: Arc<Version>,
    pub jail: Jail,
    pub variables: Vec<(String, String)>,
    /// The folder that it runs in.
    pub code: PathBuf,
    pub installed: Option<Installed>,
    pub log: Arc<Log>,
    pub errands: Errands,
    /// Ends the app and all that serves it.
    pub stop: CancellationToken,
    root: TempDir,
    handles: Vec<File>,
    _stopper: DropGuard,
    /// Keeps the host from ending before the folder is removed.
    _busy: Option<tokio::sync::OwnedRwLockReadGuard<()>>,
}

impl Fleet {
    /// With the app's code and limits, and none of its powers yet.
    pub(crate) async fn cell(&self, app: &Arc<Version>, code: &Code) -> Result<Cell> {
        let (installed, mut cell) = (self.install(app, code).await?, self.bare_cell(app)?);
        match installed {
            Some(installed) => cell.adopt(installed),
            None => {
                tokio::task::block_in_place(|| code.write(&cell.code)).map_err(failed)?;
                cell.jail.readable.push(cell.code.clone());
            }
        }
        let Jail { limits, processes, readable, .. } = &mut cell.jail;
        limits.memory_bytes = app.memory_mb.map_or(limits.memory_bytes, |size| u64::from(size) << 20);
        (limits.tasks, limits.millicores, *processes) = (app.pids.or(limits.tasks), app.millicores, app.processes);
        readable.extend(PROGRAMS.into_iter().filter(|_| app.processes).map(Into::into));
        Ok(cell)
    }

    pub(crate) fn bare_cell(&self, app: &Arc<Version>) -> Result<Cell> {
        let (under, stop) = (self.ledger.dir().join("apps"), self.stop.child_token());
        sweep(&under, |_| true);
        fs::create_dir_all(&under).map_err(failed)?;
        let root = tempfile::tempdir_in(under.canonicalize().map_err(failed)?).map_err(failed)?;
        let lock = File::open(root.path()).and_then(|folder| folder.lock().map(|()| folder)).map_err(failed)?;
        let scratch = root.path().join("scratch");
        fs::create_dir(&scratch).map_err(failed)?;
        let mut jail =
            Jail { writable: vec![scratch.clone()], hidden: vec![self.ledger.dir().into()], ..Jail::default() };
        jail.limits.tasks = Some(USUAL_PIDS);
        let secrets = self.web.means(&*self.ledger.shared()?)?.secrets;
        let mut cell = Cell {
            app: app.clone(),
            jail,
            variables: Vec::new(),
            code: root.path().join("code"),
            installed: None,
            errands: Errands::default(),
            log: Log::new(&app.name, secrets, self.echo.load(Ordering::Relaxed)).into(),
            _stopper: stop.clone().drop_guard(),
            stop,
            root,
            handles: vec![lock],
            _busy: self.busy.clone().try_read_owned().ok(),
        };
        cell.set(&["HOME", "TMPDIR"], scratch.display());
        cell.set(&["LANG"], "C.UTF-8");
        cell.set(&["BERTH_APP_NAME"], &app.name);
        cell.set(&["BERTH_WORKSPACE_ROOT"], app.workspace.display());
        Ok(cell)
    }
}

impl Cell {
    pub fn adopt(&mut self, installed: Installed) {
        self.jail.readable.push(installed.files.clone());
        (self.code, self.installed) = (installed.code(), Some(installed));
    }

    pub fn set(&mut self, names: &[&str], value: impl ToString) {
        self.variables.extend(names.iter().map(|name| (name.to_string(), value.to_string())));
    }

    pub fn open_folders(&mut self) -> Result<()> {
        self.app.clone().folders.iter().try_for_each(|folder| self.open(folder))
    }

    fn open(&mut self, Folder { path, write }: &Folder) -> Result<()> {
        // An app that may write to the folder above could have put a link there.
        if resolved(path) != *path {
            let message = format!("{} has become a link since {} was added", path.display(), self.app.name);
            return Err(Error::new("folder_moved", message, "Put the folder back, or add the app again."));
        }
        if *write && !path.exists() {
            fs::create_dir_all(path).map_err(|why| {
                let hint = "Make the folder, or add the app with --workspace FOLDER.";
                Error::new("start_failed", format!("{} cannot be made: {why}", path.display()), hint)
            })?;
        }
        if *write { &mut self.jail.writable } else { &mut self.jail.readable }.push(path.clone());
        Ok(())
    }

    /// Gives the app a file to read.
    pub fn provide(&mut self, name: &str, content: &str) -> Result<PathBuf> {
        let path = self.root.path().join(name);
        fs::write(&path, content).map_err(failed)?;
        self.jail.readable.push(path.clone());
        Ok(path)
    }

    /// Serves the app's connections to `path`. The socket has no name on disk, so whoever connects is this app.
    pub fn listen<F>(&mut self, path: &str, serve: impl Fn(UnixStream) -> F + Send + 'static) -> Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let by_handle = |file: &File| PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
        // The folder's own path may be too long for a socket.
        let name = by_handle(&self.handles[0]).join("socket");
        let listener = UnixListener::bind(&name).map_err(failed)?;
        let handle = OpenOptions::new().read(true).custom_flags(ONLY_A_PATH).open(&name).map_err(failed)?;
        fs::remove_file(&name).map_err(failed)?;
        self.jail.aliases.push((path.into(), by_handle(&handle)));
        self.handles.push(handle);
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(async move {
            let mut open = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                while open.try_join_next().is_some() {}
                if open.len() == MOST_CONNECTIONS {
                    open.join_next().await;
                }
                open.spawn(serve(stream));
            }
            open.join_all().await
        }));
        Ok(())
    }
}

/// Removes the folders with such names that no process holds, as a host that was killed leaves them.
pub fn sweep(under: &Path, is_gone: impl Fn(&str) -> bool) {
    for path in under.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()) {
        let is_old =
            path.metadata().and_then(|it| it.modified()).is_ok_and(|at| at.elapsed().is_ok_and(|it| it > YOUNG));
        if is_old
            && is_gone(&path.file_name().unwrap_or_default().to_string_lossy())
            && let Ok(folder) = File::open(&path)
            && folder.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(path);
        }
    }
}

/// One of the origins that the policy lets a secret go to.
pub fn home_of(secret: &str, policy: &Policy) -> Result<Url> {
    policy.secrets.get(secret).and_then(|origins| origins.first()?.parse().ok()).ok_or_else(|| {
        let name = text::word(secret);
        let hint = format!("Say where it may go: sendonce policy add --secret {name}=ORIGIN --key PRIVATE_KEY");
        Error::new("secret_unknown", format!("the policy names no secret {name}"), hint)
    })
}

pub fn failed(why: std::io::Error) -> Error {
    Error::new("start_failed", format!("the app's place cannot be set up: {why}"), "Check the ledger's folder.")
}
