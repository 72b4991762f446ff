//! A profile: cookies that outlive a run. They are in a file that only the host's user can read, and never in a record.

use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use sendonce_core::spec::check_profile_name;
use sendonce_core::{Error, Result};

use crate::browser::Context;

pub struct Profile {
    folder: PathBuf,
    name: String,
}

impl Profile {
    pub fn named(ledger: &Path, name: &str) -> Result<Self> {
        check_profile_name(name).map(|()| Self { folder: ledger.join("profiles"), name: name.into() })
    }

    /// A file that cannot be read is as good as none: the login runs again.
    pub async fn load(&self, page: &Context) -> Result<()> {
        match std::fs::read(self.folder.join(&self.name)).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
            Some(cookies) => page.import_cookies(&cookies).await,
            None => Ok(()),
        }
    }

    pub async fn save(&self, page: &Context) -> Result<()> {
        let cookies = page.export_cookies().await?;
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let mut draft = tempfile::NamedTempFile::new_in(&self.folder)?;
            draft.write_all(&serde_json::to_vec(&cookies)?)?;
            draft.persist(self.folder.join(&self.name))?;
            Ok(())
        };
        write().map_err(|why: io::Error| {
            Error::new("disk_error", format!("the profile cannot be saved: {why}"), "Check the ledger's folder.")
        })
    }
}
