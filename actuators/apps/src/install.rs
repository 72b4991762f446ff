//! `on_install`: run once for each version, in a copy of its code that the app then runs from and cannot change.
//!
//! What it leaves is a cache in the ledger's folder. Where that is missing, the next start makes it again.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use sendonce_core::Result;
use sendonce_core::app::{Runtime, Version, digest};

use crate::cell::{self, failed};
use crate::code::Code;
use crate::hooks::Shell;
use crate::network::Access;
use crate::{Fleet, program};

const POLL: Duration = Duration::from_millis(100);

/// While this is held, no host removes it.
pub struct Installed {
    /// All that the commands could write.
    pub files: PathBuf,
    _held: Arc<File>,
}

impl Installed {
    pub fn code(&self) -> PathBuf {
        self.files.join("code")
    }

    /// A Python app's virtual environment.
    pub fn environment(&self) -> PathBuf {
        self.files.join("python")
    }
}

impl Fleet {
    /// `None` for an app with nothing to install.
    pub(crate) async fn install(&self, app: &Arc<Version>, code: &Code) -> Result<Option<Installed>> {
        if app.on_install.is_empty() {
            return Ok(None);
        }
        // Packages that were installed for one Python may not load in another.
        let python = if app.runtime == Runtime::Python { Some(program::interpreter().await?) } else { None };
        let folder = self.installs().join(format!(
            "{}-{}",
            short(&app.digest()),
            short(&digest(&python.map(|it| (&it.program, it.version))))
        ));
        fs::create_dir_all(&folder).map_err(failed)?;
        let folder = folder.canonicalize().map_err(failed)?;
        let held = Arc::new(File::open(&folder).and_then(|it| it.lock_shared().map(|()| it)).map_err(failed)?);
        let installed = || Installed { files: folder.join("files"), _held: held.clone() };
        // It is made where it will be used, because installed programs have their own path written into them.
        let (_turn, done) = (turn(&folder.join("lock")).await?, folder.join("done"));
        if !done.exists() {
            tracing::info!("Installing {}", app.name);
            self.build(app, code, installed()).await?;
            tokio::task::block_in_place(|| flush(&folder)).and_then(|()| File::create(done)).map_err(failed)?;
        }
        Ok(Some(installed()))
    }

    /// It gets the app's folders and may download, but has no secret, no bus and no sibling.
    async fn build(&self, app: &Arc<Version>, code: &Code, into: Installed) -> Result<()> {
        let (mut cell, environment) = (self.bare_cell(app)?, into.environment());
        let _ = fs::remove_dir_all(&into.files);
        tokio::task::block_in_place(|| code.write(&into.code())).map_err(failed)?;
        cell.jail.writable.push(into.files.clone());
        cell.adopt(into);
        cell.open_folders()?;
        cell.set(&["PIP_CONFIG_FILE"], "/dev/null");
        cell.set(&["PIP_DISABLE_PIP_VERSION_CHECK"], 1);
        self.open_gate(&mut cell, [&app.hosts[..], &app.install_from].concat(), Access::Reads).await?;
        let command = program::of(&mut cell).await?;
        let shell = Shell::beside(&cell, &command);
        if app.runtime == Runtime::Python {
            let arguments = ["-I", "-c", include_str!("guest/environment.py"), &environment.to_string_lossy()];
            shell.program("making its virtual environment", &program::interpreter().await?.program, &arguments).await?;
        }
        shell.run("on_install", &app.on_install).await
    }

    /// Removes what was installed for versions that are gone.
    pub(crate) fn sweep_installs(&self) -> Result<()> {
        let digests: Vec<_> = self.apps()?.iter().map(|app| app.digest()).collect();
        let is_gone = |name: &str| !digests.iter().any(|digest| name.starts_with(short(digest)));
        cell::sweep(&self.installs(), is_gone);
        Ok(())
    }

    fn installs(&self) -> PathBuf {
        self.ledger.dir().join("installed")
    }
}

/// Short enough for the first line of an installed script.
fn short(digest: &str) -> &str {
    &digest[digest.len() - 24..]
}

/// Waits for any other process that is installing the same.
async fn turn(path: &Path) -> Result<File> {
    let lock = File::create(path).map_err(failed)?;
    loop {
        match lock.try_lock() {
            Ok(()) => return Ok(lock),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            Err(TryLockError::Error(why)) => return Err(failed(why)),
        }
    }
}

/// So that a power cut cannot leave half an installation marked as done.
fn flush(folder: &Path) -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    nix::unistd::syncfs(File::open(folder)?)?;
    File::open(folder)?.sync_all()
}
