//! One jailed CPython process. A fork of it is an exact copy, which is all that a checkpoint is.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use nix::sys::signal::Signal;
use nix::unistd::Pid;
use sendonce_core::spec::Files;
use sendonce_core::{Error, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::Interpreter;
use crate::channel::{Channel, Request};
use crate::jail::{Jail, Jailed};

/// Each comes after those that it imports.
const MODULES: [(&str, &str); 5] = [
    ("sendonce_cell", include_str!("guest/sendonce_cell.py")),
    ("sendonce_modules", include_str!("guest/sendonce_modules.py")),
    ("sendonce_values", include_str!("guest/sendonce_values.py")),
    ("sendonce_image", include_str!("guest/sendonce_image.py")),
    ("sendonce_worker", include_str!("guest/sendonce_worker.py")),
];
const VARIABLES: [(&str, &str); 6] = [
    ("LANG", "C.UTF-8"),
    ("HOME", "/nonexistent"),
    // A fork copies page tables, and large pages need far fewer.
    ("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1"),
    // A library's pool of threads would be missing in a fork, and some wait for it for ever.
    ("OMP_NUM_THREADS", "1"),
    ("OPENBLAS_NUM_THREADS", "1"),
    ("MKL_NUM_THREADS", "1"),
];
/// For starting and forking.
const PATIENCE: Duration = Duration::from_secs(60);
/// Interrupted code is killed if it has not ended after this many interrupts.
const INTERRUPTS: u32 = 10;
const BETWEEN_INTERRUPTS: Duration = Duration::from_millis(100);

/// What ends work early.
#[derive(Clone, Copy)]
pub struct Bounds<'a> {
    pub time: Duration,
    pub cancel: &'a CancellationToken,
}

#[derive(Deserialize)]
pub struct Ran {
    /// The `repr` of the last expression, if the code ends in one.
    pub value: Option<String>,
    /// The traceback.
    pub error: Option<String>,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Deserialize)]
pub struct Saved {
    /// If not, the stream is useless. The next try leaves out what spoiled it.
    pub whole: bool,
    pub names: Vec<String>,
    /// Each with the reason.
    pub unsaved: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Hello {
    pid: i32,
}

#[derive(Deserialize)]
struct Loaded {
    error: Option<String>,
}

/// Dropping it kills it. Its forks live on.
pub struct Process {
    jailed: Arc<Jailed>,
    pid: Pid,
    /// Taken out during an exchange, and put back only if that ended in good order.
    channel: Option<Channel>,
}

impl Process {
    pub async fn start(python: &Interpreter, mut jail: Jail) -> Result<Self> {
        let (mut channel, theirs) = Channel::pair().map_err(died)?;
        let mut command = Command::new(&python.program);
        command.args(["-I", "-B", "-c", include_str!("guest/boot.py")]).envs(VARIABLES).current_dir("/");
        command.stdin(theirs).stdout(Stdio::null()).stderr(Stdio::piped());
        jail.readable.extend(python.readable.iter().cloned());
        // glibc looks here before it asks for large pages.
        jail.readable.push("/sys/kernel/mm/transparent_hugepage".into());
        let mut jailed = jail.spawn(command)?;
        let stderr = jailed.child.stderr.take();
        let greet = async {
            channel.write(&[serde_json::to_vec(&MODULES)?, b"\n".into()].concat()).await?;
            channel.answer::<Hello>().await
        };
        if let Ok(Ok(Hello { pid })) = timeout(PATIENCE, greet).await {
            return Ok(Self { jailed: jailed.into(), pid: Pid::from_raw(pid), channel: Some(channel) });
        }
        drop(jailed);
        let mut said = String::new();
        if let Some(stderr) = stderr {
            let _ = stderr.take(4096).read_to_string(&mut said).await;
        }
        let message = format!("{} does not start in the jail: {}", python.program.display(), said.trim());
        Err(Error::new("no_python", message, "Name a CPython outside the ledger's folder in SENDONCE_PYTHON."))
    }

    /// False once it has died, or has been killed for not stopping.
    pub fn is_alive(&self) -> bool {
        self.channel.is_some()
    }

    pub async fn fork(&mut self) -> Result<Self> {
        self.fork_as(false).await
    }

    /// A fork that shares no open file with this one, so that nothing it does shows here.
    pub async fn throwaway(&mut self) -> Result<Self> {
        self.fork_as(true).await
    }

    async fn fork_as(&mut self, throwaway: bool) -> Result<Self> {
        let (mut child, theirs) = Channel::pair().map_err(died)?;
        let mut own = self.channel.take().ok_or_else(|| died("it is gone"))?;
        self.jailed.permit_fork();
        let born = async {
            own.ask(&Request::Fork { throwaway }, Some(theirs)).await?;
            Ok::<_, io::Error>(child.answer::<Hello>().await)
        };
        let hello = timeout(PATIENCE, born).await.map_err(died)?.map_err(died)?;
        // The system may have refused the fork, which is no reason to lose the parent.
        self.channel = Some(own);
        let hint = "Free some memory, or end the code's threads, and try again.";
        let Hello { pid } = hello.map_err(|_| Error::new("fork_failed", "Python could not be copied", hint))?;
        Ok(Self { jailed: self.jailed.clone(), pid: Pid::from_raw(pid), channel: Some(child) })
    }

    /// Code that passes its bounds gets a `KeyboardInterrupt`. If that does not end it, the process is killed.
    pub async fn run(&mut self, code: &str, files: &Files, bounds: Bounds<'_>) -> Result<Ran> {
        let request = Request::Run { code, files: files.iter().map(|(name, bytes)| (&**name, bytes.len())).collect() };
        self.exchange(&request, None, files, bounds).await
    }

    /// Hands the image to `consume`, on a thread that may block. Call it on a throwaway.
    pub async fn save<T: Send + 'static>(
        &mut self,
        consume: impl FnOnce(UnixStream) -> T + Send + 'static,
        bounds: Bounds<'_>,
    ) -> Result<(T, Result<Saved>)> {
        self.stream(&Request::Save, consume, bounds).await
    }

    /// Takes in the image that `produce` writes. After an error the process is of no use.
    pub async fn load(
        &mut self,
        produce: impl FnOnce(UnixStream) -> Result<()> + Send + 'static,
        bounds: Bounds<'_>,
    ) -> Result<()> {
        let (produced, loaded) = self.stream::<_, Loaded>(&Request::Load, produce, bounds).await?;
        let hint = "Use the Python version and packages that saved it, with SENDONCE_PYTHON. Nothing has changed.";
        let unloadable = |why| Error::new("image_unloadable", format!("the saved state does not load: {why}"), hint);
        produced.and(loaded)?.error.map(unloadable).map_or(Ok(()), Err)
    }

    async fn stream<T: Send + 'static, A: DeserializeOwned>(
        &mut self,
        request: &Request<'_>,
        work: impl FnOnce(UnixStream) -> T + Send + 'static,
        bounds: Bounds<'_>,
    ) -> Result<(T, Result<A>)> {
        let (ours, theirs) = UnixStream::pair().map_err(died)?;
        let handle = ours.try_clone().map_err(died)?;
        let worked = tokio::task::spawn_blocking(move || {
            let result = work(handle);
            // Python must not wait for a thread that has given up.
            let _ = ours.shutdown(std::net::Shutdown::Both);
            result
        });
        let ending = theirs.try_clone().map_err(died)?;
        let answer = self.exchange(request, Some(theirs.into()), &Files::new(), bounds).await;
        // Nor the thread for a Python that has kept its end open.
        let _ = ending.shutdown(std::net::Shutdown::Both);
        Ok((worked.await.map_err(died)?, answer))
    }

    async fn exchange<A: DeserializeOwned>(
        &mut self,
        request: &Request<'_>,
        with: Option<OwnedFd>,
        files: &Files,
        bounds: Bounds<'_>,
    ) -> Result<A> {
        let mut channel = self.channel.take().ok_or_else(|| died("it is gone"))?;
        let mut stopped = None;
        let talk = async {
            channel.ask(request, with).await?;
            for bytes in files.values() {
                channel.write(bytes).await?;
            }
            channel.answer().await
        };
        let stop = async {
            stopped = Some(bounds.passed().await);
            for _ in 0..INTERRUPTS {
                self.jailed.signal(self.pid, Signal::SIGINT);
                sleep(BETWEEN_INTERRUPTS).await;
            }
        };
        let answer = tokio::select! {
            answer = talk => answer,
            () = stop => Err(io::ErrorKind::TimedOut.into()),
        };
        match answer {
            Ok(_) => self.channel = Some(channel),
            Err(_) => self.jailed.signal(self.pid, Signal::SIGKILL),
        }
        stopped.map_or_else(|| answer.map_err(|_| died("it exited, crashed or ran out of memory")), Err)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.jailed.signal(self.pid, Signal::SIGKILL);
    }
}

impl Bounds<'_> {
    async fn passed(self) -> Error {
        match timeout(self.time, self.cancel.cancelled()).await {
            Ok(()) => Error::new("cancelled", "Python was stopped by a cancellation", "Run it again to go on."),
            Err(_) => {
                let message = format!("Python was stopped after {} ms", self.time.as_millis());
                Error::new("python_timeout", message, "Do less in one call, or pass a larger timeout_ms.")
            }
        }
    }
}

fn died(why: impl std::fmt::Display) -> Error {
    Error::new("python_died", format!("Python has stopped: {why}"), "Run the code again, in smaller parts.")
}
