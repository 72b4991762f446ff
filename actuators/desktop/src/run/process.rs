//! Programs that a step runs.

use std::io::Read;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use sendonce_core::{Error, Result, text};

const MOST_OUTPUT: u64 = 16 << 20;

/// Runs it to its end, and returns what it printed.
pub fn finish(command: &mut Command, limit: Duration) -> Result<String> {
    fn collect(pipe: Option<impl Read + Send + 'static>) -> std::thread::JoinHandle<String> {
        std::thread::spawn(move || {
            let mut bytes = Vec::new();
            let _ = pipe.map(|pipe| pipe.take(MOST_OUTPUT).read_to_end(&mut bytes));
            String::from_utf8_lossy(&bytes).into_owned()
        })
    }
    let program = command.get_program().display().to_string();
    let failed = |why: &str| {
        Error::new("program_failed", format!("{program} failed: {}", text::clip(why.trim())), "Correct that.")
    };
    let mut child =
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().map_err(|why| missing(&program, why))?;
    let (output, complaint, end) = (collect(child.stdout.take()), collect(child.stderr.take()), Instant::now() + limit);
    loop {
        match child.try_wait() {
            Ok(Some(status)) if status.success() => return Ok(output.join().unwrap_or_default()),
            Ok(Some(_)) => return Err(failed(&complaint.join().unwrap_or_default())),
            Ok(None) if Instant::now() < end => std::thread::sleep(Duration::from_millis(2)),
            _ => {
                let _ = (child.kill(), child.wait());
                return Err(failed(&format!("it took over {limit:?}")));
            }
        }
    }
}

/// Starts an app that outlives this process, and returns its process id.
pub fn launch(command: &mut Command) -> Result<u32> {
    let started = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    let mut child = started.map_err(|why| missing(&command.get_program().display().to_string(), why))?;
    let pid = child.id();
    std::thread::spawn(move || child.wait());
    Ok(pid)
}

fn missing(program: &str, why: std::io::Error) -> Error {
    Error::new("program_missing", format!("{program} cannot be started: {why}"), format!("Install {program}."))
}
