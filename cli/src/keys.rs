//! Approvers' SSH keys. A private key is read by the approver's own command, and never reaches a host.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use sendonce_core::signature::{Namespace, Proof, key_text};
use sendonce_core::{Error, Result};
use ssh_key::{Algorithm, HashAlg, LineEnding, PrivateKey, PublicKey};

use crate::files;

/// An OpenSSH public key, as the policy keeps it.
pub fn public(path: &Path) -> Result<String> {
    let text = files::read_text(path, files::SMALL)?;
    let refuse = |what: &str, hint: String| Error::new("bad_key", format!("{} {what}", path.display()), hint);
    let shown = path.display();
    match PublicKey::from_openssh(text.trim()) {
        Ok(_) if text.trim().lines().count() > 1 => {
            Err(refuse("holds several keys", "Give each in a file of its own.".into()))
        }
        Ok(key) if is_usable(&key) => Ok(key_text(key.key_data())),
        Ok(_) => Err(refuse(
            "is a kind of key that cannot be used",
            "Use Ed25519, ECDSA P-256 or P-384, or RSA of 2048 bits or more.".into(),
        )),
        Err(_) if text.contains("PRIVATE KEY") => Err(refuse(
            "is a private key, where the public one belongs",
            format!("Give {shown}.pub, or make it: ssh-keygen -y -f {shown}"),
        )),
        Err(_) if text.contains("PUBLIC KEY") => {
            let format = if text.contains("SSH2") { "RFC4716" } else { "PKCS8" };
            Err(refuse(
                "is a public key in PEM, not in OpenSSH's format",
                format!("Convert it: ssh-keygen -i -m {format} -f {shown}"),
            ))
        }
        Err(_) => Err(refuse(
            "is not an OpenSSH public key",
            "Make a pair with `ssh-keygen -t ed25519`, and give the .pub file.".into(),
        )),
    }
}

fn is_usable(key: &PublicKey) -> bool {
    match key.algorithm() {
        Algorithm::Ecdsa { curve } => curve != ssh_key::EcdsaCurve::NistP521,
        Algorithm::Rsa { .. } => key.key_data().rsa().is_some_and(|rsa| rsa.key_size() >= 2048),
        other => matches!(other, Algorithm::Ed25519 | Algorithm::SkEd25519 | Algorithm::SkEcdsaSha2NistP256),
    }
}

pub enum Signer {
    Plain(Box<PrivateKey>),
    /// `ssh-keygen` knows how to ask for a passphrase, an agent or a security key.
    Keygen(PathBuf),
}

impl Signer {
    pub fn load(path: &Path) -> Result<Self> {
        let text = files::read_text(path, files::SMALL)?;
        match PrivateKey::from_openssh(text.trim()) {
            Ok(key) if !key.is_encrypted() && key.algorithm() == Algorithm::Ed25519 => Ok(Self::Plain(key.into())),
            _ if text.contains("PRIVATE KEY") || PublicKey::from_openssh(text.trim()).is_ok() => {
                Ok(Self::Keygen(path.into()))
            }
            _ => {
                let hint = "Give the file that ssh-keygen made, the one without .pub.";
                Err(Error::new("bad_key", format!("{} is not a private key", path.display()), hint))
            }
        }
    }

    /// The public half as the policy keeps it. A PEM key does not tell it.
    pub fn public(&self) -> Option<String> {
        let key = match self {
            Self::Plain(key) => key.public_key().clone(),
            Self::Keygen(path) => {
                let text = files::read_text(path, files::SMALL).ok()?;
                PrivateKey::from_openssh(text.trim()).map(Into::into).or(PublicKey::from_openssh(text.trim())).ok()?
            }
        };
        Some(key_text(key.key_data()))
    }

    pub fn sign(&self, namespace: Namespace, text: &str) -> Result<Proof> {
        match self {
            Self::Plain(key) => (key.sign(namespace.as_str(), HashAlg::Sha512, text.as_bytes()))
                .and_then(|signature| signature.to_pem(LineEnding::LF))
                .map_err(|why| Error::new("bad_key", format!("the key cannot sign: {why}"), "Use another key.")),
            Self::Keygen(path) => keygen(path, namespace, text).map_err(|why| cannot_sign(path, &why)),
        }
        .map(Proof::Ssh)
    }
}

fn keygen(key: &Path, namespace: Namespace, text: &str) -> std::io::Result<String> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("statement");
    std::fs::write(&file, text)?;
    let needed = |name: &str| {
        name.starts_with("SSH_")
            || ["PATH", "HOME", "TERM", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR"].contains(&name)
    };
    let mut command = Command::new("ssh-keygen");
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(needed)));
    command.args(["-Y", "sign", "-q", "-n", namespace.as_str(), "-f"]).args([key, &file]).stdout(Stdio::null());
    if !std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        command.stdin(Stdio::null());
    }
    let status = command.status().map_err(|why| std::io::Error::other(format!("ssh-keygen cannot be run: {why}")))?;
    if status.success() {
        std::fs::read_to_string(file.with_extension("sig"))
    } else {
        Err(std::io::Error::other("ssh-keygen failed"))
    }
}

fn cannot_sign(key: &Path, why: &std::io::Error) -> Error {
    let text = files::read_text(key, files::SMALL).unwrap_or_default();
    let (what, hint) = if !text.contains("PRIVATE KEY") {
        ("a public key, and no ssh-agent holds its private half", "Give the private key, or load it with ssh-add.")
    } else if text.contains("ENCRYPTED") || PrivateKey::from_openssh(text.trim()).is_ok_and(|key| key.is_encrypted()) {
        ("a key with a passphrase", "Run this in a terminal, or load the key with ssh-add and pass its .pub file.")
    } else if text.contains("OPENSSH") {
        ("a key that needs OpenSSH", "Install openssh-client, and let only its owner read the key (chmod 600).")
    } else {
        ("a PEM key", "Convert it to OpenSSH's format with `ssh-keygen -p -f FILE`, or make a new key with ssh-keygen.")
    };
    Error::new("bad_key", format!("{} is {what}; {why}", key.display()), hint)
}
