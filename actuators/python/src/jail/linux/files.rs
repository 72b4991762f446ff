//! The files that a jail may open, as Landlock rules.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, RulesetError, Scope,
};
use sendonce_core::{Error, Result};

use crate::jail::{Jail, unavailable};

/// What any program needs to start, and to tell the time in a zone.
const SYSTEM: &[&str] = &[
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/share/zoneinfo",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/dev/urandom",
];

/// The first version is required. Seccomp closes what it leaves open, and later ones close that twice.
const NEWEST: ABI = ABI::V6;

pub fn rules(jail: &Jail) -> Result<OwnedFd> {
    let (hidden, writable) = (resolved(&jail.hidden), resolved(&jail.writable));
    let sockets = jail.sockets.iter().chain(jail.aliases.iter().map(|(_, real)| real));
    refuse_replaceable_sockets(sockets, &writable)?;
    let read = AccessFs::from_read(NEWEST);
    let write = AccessFs::from_all(NEWEST) & !(AccessFs::MakeChar | AccessFs::MakeBlock | AccessFs::IoctlDev);
    let build = || {
        let mut rules = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_all(ABI::V1))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::Signal)?
            .create()?;
        for (paths, access) in [
            (resolved(SYSTEM), read),
            (resolved(&jail.readable), read),
            (resolved(&["/dev/null"]), write),
            (writable, write),
        ] {
            paths.iter().try_for_each(|path| open(&mut rules, path, access, &hidden))?;
        }
        Ok::<_, RulesetError>(rules)
    };
    let rules = build().map_err(|why| unavailable(format!("Landlock: {why}")))?;
    Option::from(rules).ok_or_else(|| unavailable("this kernel has no Landlock"))
}

pub fn resolved(paths: &[impl AsRef<Path>]) -> Vec<PathBuf> {
    paths.iter().filter_map(|path| path.as_ref().canonicalize().ok()).collect()
}

/// Landlock cannot make exceptions, so a folder with something hidden in it is opened entry by entry.
fn open(
    rules: &mut RulesetCreated,
    path: &Path,
    access: BitFlags<AccessFs>,
    hidden: &[PathBuf],
) -> Result<(), RulesetError> {
    if hidden.iter().any(|hidden| hidden == path) {
        return Ok(());
    }
    let Ok(descriptor) = PathFd::new(path) else { return Ok(()) };
    if !hidden.iter().any(|hidden| hidden.starts_with(path)) {
        let access = if path.is_dir() { access } else { access & AccessFs::from_file(NEWEST) };
        return rules.add_rule(PathBeneath::new(descriptor, access)).map(drop);
    }
    rules.add_rule(PathBeneath::new(descriptor, AccessFs::ReadDir))?;
    let entries = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|entry| !entry.is_symlink()).try_for_each(|entry| open(rules, &entry, access, hidden))
}

/// The host connects on the program's behalf, and would follow a link that the program put in a socket's place.
fn refuse_replaceable_sockets<'a>(sockets: impl Iterator<Item = &'a PathBuf>, writable: &[PathBuf]) -> Result<()> {
    for socket in sockets {
        let folders = resolved(&socket.ancestors().skip(1).collect::<Vec<_>>());
        if socket.is_relative() || folders.iter().any(|folder| writable.iter().any(|open| folder.starts_with(open))) {
            let message = format!("the socket {} could be replaced from inside the jail", socket.display());
            return Err(Error::new("bad_jail", message, "Give it a whole path outside the writable folders."));
        }
    }
    Ok(())
}
