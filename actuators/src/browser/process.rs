//! Finding, starting and ending Chromium.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use command_fds::{CommandFdExt, FdMapping};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, geteuid};
use parking_lot::Mutex;
use sendonce_core::{Error, Result};
use tokio::net::unix::pipe::{Receiver, Sender};

use super::pipe::Session;

const PROGRAMS: [&str; 6] = [
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
];
const PROFILE_PREFIX: &str = "sendonce-chromium-";
/// Chromium puts a Unix socket in its temporary folder, and such a path has about 100 bytes.
const LONGEST_TEMP_DIR: usize = 30;
const INHERITED: [&str; 6] =
    ["PATH", "TZ", "LD_LIBRARY_PATH", "FONTCONFIG_FILE", "FONTCONFIG_PATH", "CHROME_DEVEL_SANDBOX"];
const FOR_A_WINDOW: [&str; 4] = ["DISPLAY", "XAUTHORITY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR"];

const FLAGS: &[&str] = &[
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--enable-blink-features=ComputedAccessibilityInfo",
    // No way out but a context's own proxy: the default one has no address, and no name resolves.
    "--proxy-server=http://nowhere.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE ::1",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
    // No requests on Chromium's own account.
    "--disable-background-networking",
    "--disable-component-update",
    "--component-updater=url-source=data:x",
    "--gaia-url=http://gaia.invalid:1/",
    "--disable-sync",
    "--disable-auto-reload",
    "--disable-breakpad",
    "--disable-client-side-phishing-detection",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-domain-reliability",
    "--disable-extensions",
    "--disable-field-trial-config",
    // Each tab behaves as if a person were looking at it.
    "--disable-back-forward-cache",
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    "--disable-hang-monitor",
    "--disable-ipc-flooding-protection",
    "--disable-popup-blocking",
    "--disable-smooth-scrolling",
    "--allow-pre-commit-input",
    "--blink-settings=primaryHoverType=2,availableHoverTypes=2,primaryPointerType=4,availablePointerTypes=4",
    // Nothing of the machine's desktop.
    "--disable-gpu",
    "--hide-scrollbars",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    "--force-color-profile=srgb",
    "--log-level=3",
];

const FEATURES_OFF: &[&str] = &[
    "AutofillServerCommunication",
    "NetworkTimeServiceQuerying",
    "OptimizationHints",
    "MediaRouter",
    "Translate",
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "HttpsFirstModeIncognito",
    // A sandboxed `srcdoc` frame in its own process loads before it can be set up.
    "IsolateSandboxedIframes",
    // It drops input until a new page has been drawn.
    "PaintHolding",
    // It makes what a click starts wait for the next frame.
    "DeferRendererTasksAfterInput",
    // It makes a new frame for each document of one site.
    "RenderDocument",
    // Each starts a renderer that nothing here uses.
    "SpareRendererForSitePerProcess",
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    "InitialWebUI",
    "WebUIReloadButton",
];

pub fn find() -> Result<PathBuf> {
    let hint = "Install it (Debian: apt install chromium), or set SENDONCE_CHROMIUM to its path.";
    let missing = |message: String| Error::new("chromium_missing", message, hint);
    match std::env::var_os("SENDONCE_CHROMIUM").filter(|path| !path.is_empty()) {
        Some(path) => {
            which::which(&path).map_err(|_| missing(format!("SENDONCE_CHROMIUM is {path:?}, which is no program")))
        }
        None => (PROGRAMS.iter().find_map(|name| which::which(name).ok()))
            .ok_or_else(|| missing("Chromium is not on PATH".into())),
    }
}

/// A running Chromium and its temporary profile. It exits by itself when the host's end of the pipe closes.
pub struct Process {
    child: Mutex<Option<Child>>,
    profile: PathBuf,
    /// Tells other hosts that the profile is in use.
    _lock: File,
}

impl Process {
    pub fn start(program: &Path, spki: &str, visible: bool) -> std::io::Result<(Self, Session)> {
        let temp = Some(std::env::temp_dir()).filter(|path| path.as_os_str().len() <= LONGEST_TEMP_DIR);
        let temp = temp.unwrap_or_else(|| "/tmp".into());
        let private = fs::Permissions::from_mode(0o700);
        let profile = tempfile::Builder::new().prefix(PROFILE_PREFIX).permissions(private).tempdir_in(&temp)?.keep();
        let lock = File::open(&profile)?;
        lock.lock()?;
        let process = Self { child: Mutex::new(None), profile, _lock: lock };
        let profile = &process.profile;
        fs::create_dir(profile.join("Default"))?;
        fs::write(profile.join("Default/Preferences"), include_str!("preferences.json"))?;

        let ((commands, to_chromium), (from_chromium, answers)) = (std::io::pipe()?, std::io::pipe()?);
        let pipes = vec![
            FdMapping { parent_fd: commands.into(), child_fd: 3 },
            FdMapping { parent_fd: answers.into(), child_fd: 4 },
        ];
        let inherited = INHERITED.iter().chain(FOR_A_WINDOW.iter().filter(|_| visible));
        // X11 looks for its key under HOME, which Chromium does not get.
        let x_key = std::env::home_dir().filter(|_| visible).map(|home| ("XAUTHORITY", home.join(".Xauthority")));
        let child = Command::new(program)
            .args((!visible).then_some("--headless"))
            .args(FLAGS)
            .arg(format!("--disable-features={}", FEATURES_OFF.join(",")))
            .arg(format!("--ignore-certificate-errors-spki-list={spki}"))
            .arg(format!("--user-data-dir={}", profile.display()))
            // Chromium's sandbox refuses to run as root.
            .args(geteuid().is_root().then_some("--no-sandbox"))
            .env_clear()
            .envs(x_key)
            .envs(inherited.filter_map(|name| Some((name, std::env::var_os(name)?))))
            .envs([("HOME", profile), ("TMPDIR", profile)])
            .env("LANG", "C.UTF-8")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(profile.join("stderr"))?)
            .process_group(0)
            .fd_mappings(pipes)
            .map_err(std::io::Error::other)?
            .spawn()?;
        *process.child.lock() = Some(child);
        tokio::task::spawn_blocking(move || remove_abandoned_profiles(&temp));
        let (to, from) = (Sender::from_owned_fd(to_chromium.into())?, Receiver::from_owned_fd(from_chromium.into())?);
        Ok((process, Session::connect(to, from)))
    }

    pub fn profile(&self) -> &Path {
        &self.profile
    }

    /// The end of what Chromium printed, which says why it did not start.
    pub fn last_words(&self) -> String {
        let printed = fs::read_to_string(self.profile.join("stderr")).unwrap_or_default();
        let fatal = printed.lines().find(|line| line.contains("FATAL"));
        fatal.or(printed.lines().last()).unwrap_or("it printed nothing").into()
    }

    /// Kills rather than asks: the profile is thrown away, and a page gets no last chance to send.
    pub fn end(&self) {
        let mut running = self.child.lock();
        if let Some(mut child) = running.take() {
            let _ = killpg(Pid::from_raw(child.id().cast_signed()), Signal::SIGKILL);
            let _ = child.wait();
        }
        // A helper process that is still dying can add a file during the removal.
        for _ in 0..20 {
            if fs::remove_dir_all(&self.profile).is_ok() || !self.profile.exists() {
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

/// Removes what killed hosts left behind. A profile gets its `Default` folder only once it is locked.
fn remove_abandoned_profiles(temp: &Path) {
    for entry in fs::read_dir(temp).into_iter().flatten().flatten() {
        let path = entry.path();
        if entry.file_name().to_string_lossy().starts_with(PROFILE_PREFIX)
            && entry.metadata().is_ok_and(|about| about.is_dir() && about.uid() == geteuid().as_raw())
            && path.join("Default").exists()
            && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok())
        {
            let _ = fs::remove_dir_all(path);
        }
    }
}
