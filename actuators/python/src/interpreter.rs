//! Finds CPython, behind any shim or virtual environment.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use sendonce_core::{Error, Result, text};
use tokio::process::Command;

const OLDEST: (u32, u32) = (3, 10);
const PATIENCE: Duration = Duration::from_secs(60);
/// What version managers choose by. Nothing else is passed on, as it could be a secret.
const INHERITED: &[&str] = &["PATH", "HOME", "PYENV_ROOT", "PYENV_VERSION", "ASDF_DATA_DIR", "ASDF_PYTHON_VERSION"];

#[derive(Clone, Debug)]
pub struct Interpreter {
    pub program: PathBuf,
    pub version: (u32, u32),
    /// What a jail must read to run it: the program, its standard library and its installed packages.
    pub readable: Vec<PathBuf>,
}

impl Interpreter {
    /// The one that `SENDONCE_PYTHON` names, or else `python3` on `PATH`.
    pub async fn find() -> Result<Self> {
        Self::named(std::env::var_os("SENDONCE_PYTHON").filter(|name| !name.is_empty()).unwrap_or("python3".into()))
            .await
    }

    pub async fn named(name: OsString) -> Result<Self> {
        let unfit = |why: String| {
            let hint = "Put CPython 3.10 or later on PATH as python3, or name it in SENDONCE_PYTHON.";
            Error::new("no_python", format!("{} cannot be used: {why}", name.display()), hint)
        };
        let asked = Command::new(&name)
            .args(["-I", "-c", include_str!("guest/locate.py")])
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        let answer = tokio::time::timeout(PATIENCE, asked).await.map_err(|_| unfit("it does not answer".into()))?;
        let answer = answer.map_err(|why| unfit(why.to_string()))?;
        let found = Self::parse(&answer.stdout).ok_or_else(|| {
            unfit(format!("it answered {}", text::quote(&text::clip(&String::from_utf8_lossy(&answer.stderr)))))
        })?;
        let (major, minor) = found.version;
        if found.version < OLDEST { Err(unfit(format!("it is version {major}.{minor}"))) } else { Ok(found) }
    }

    /// What `locate.py` prints.
    fn parse(said: &[u8]) -> Option<Self> {
        let fields: Vec<_> = said.split(|byte| *byte == 0).map(OsStr::from_bytes).collect();
        let [_, major, minor, readable @ .., _] = &fields[..] else { return None };
        let number = |field: &OsStr| field.to_str()?.parse().ok();
        let readable: Vec<_> = readable.iter().map(PathBuf::from).collect();
        Some(Self { program: readable.first()?.clone(), version: (number(major)?, number(minor)?), readable })
    }
}
