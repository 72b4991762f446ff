//! The host's secrets: where each may go, and how it is kept out of everything else.

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use sendonce_core::id::Time;
use sendonce_core::request::Request;
use sendonce_core::template::{TOTP, Template};
use sendonce_core::{Error, Result, totp};
use url::Url;

/// A shorter value would be found inside ordinary text, and hiding it there would give it away.
const SHORTEST: usize = 4;

/// Has no `Debug` or `Display`, so that no value can reach a log.
#[derive(Clone, Default)]
pub struct Secrets(Vec<Arc<Secret>>);

/// Shared and never cloned: a pattern's clone starts with an empty cache, which costs more than a search.
struct Secret {
    name: String,
    origins: Vec<String>,
    value: Option<String>,
    /// Matches the value in the spellings that pages and servers give it.
    spellings: Option<regex::bytes::Regex>,
}

impl Secrets {
    /// Takes each secret's name, its origins and, where the host has it, its value.
    pub fn new(named: impl IntoIterator<Item = (String, Vec<String>, Option<String>)>) -> Self {
        let secret = |(name, origins, value): (String, Vec<String>, Option<String>)| {
            let spellings = value.as_deref().filter(|value| value.len() >= SHORTEST).and_then(spellings);
            Arc::new(Secret { name, origins, value: value.filter(|_| spellings.is_some()), spellings })
        };
        Self(named.into_iter().map(secret).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn extend(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    /// The template's text with its secrets in place, for use on `page` and nowhere else.
    pub fn reveal(&self, template: &Template, page: &Url) -> Result<String> {
        template.expand(|name| self.value(name, page))
    }

    /// For `totp:NAME`, the code of this moment.
    pub fn value(&self, name: &str, destination: &Url) -> Result<String> {
        let Some(name) = name.strip_prefix(TOTP) else { return self.stored(name, destination).map(Into::into) };
        totp::code(self.stored(name, destination)?, now()).ok_or_else(|| {
            let hint = "Give the key that the site shows beside its QR code.";
            Error::new("secret_missing", format!("the secret {name} is not base32"), hint)
        })
    }

    /// The names of the secrets that have just given this one-time code.
    fn behind_code<'a>(&'a self, code: &'a str) -> impl Iterator<Item = &'a str> {
        let gave = move |seed: &str| {
            (0..3).any(|ago| totp::code(seed, Time(now().0 - ago * totp::PERIOD_MS)).is_some_and(|it| it == code))
        };
        self.0
            .iter()
            .filter(move |secret| code.len() == 6 && secret.value.as_deref().is_some_and(gave))
            .map(|secret| &*secret.name)
    }

    fn stored(&self, name: &str, destination: &Url) -> Result<&str> {
        let origin = destination.origin().ascii_serialization();
        let add = || format!("To permit it: sendonce policy add --secret {name}={origin} --key PRIVATE_KEY");
        let Some(secret) = self.0.iter().find(|secret| secret.name == name) else {
            return Err(Error::new("secret_unknown", format!("the policy names no secret {name}"), add()));
        };
        if !secret.origins.contains(&origin) {
            return Err(Error::new("secret_refused", format!("the secret {name} may not go to {origin}"), add()));
        }
        secret.value.as_deref().ok_or_else(|| {
            let message = format!("the host's environment has no {name} of {SHORTEST} bytes to 16 KiB");
            Error::new("secret_missing", message, format!("Set {name} where sendonce runs. A serve, mcp, gate or inbox on this ledger does the work, so restart that with it."))
        })
    }

    /// Replaces each secret with `${secret:NAME}`.
    pub fn redact(&self, text: &str) -> String {
        match self.redacted(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        }
    }

    /// The request as it may be recorded. A one-time code is new in each run, and stands for its secret.
    pub fn stand_in_for(&self, request: Request) -> Request {
        let mut request = request.redacted(|text| self.stand_in(text));
        for value in request.fields.iter_mut().filter_map(|field| field.value.as_mut()) {
            let code = value.trim_matches('"');
            let named = self.behind_code(code).next().map(|name| value.replace(code, &format!("${{{TOTP}{name}}}")));
            if let Some(named) = named {
                *value = named;
            }
        }
        request
    }

    /// Text that only looks like a secret's name must not read as the secret.
    fn stand_in(&self, text: &str) -> String {
        let escape = |text: String, start| text.replace(&format!("${{{start}"), &format!("${{$}}{{{start}"));
        // Escaping inside a secret would keep it from being found.
        let splits_one = self.0.iter().flat_map(|secret| &secret.value).any(|value| value.contains("${"));
        if splits_one || !text.contains("${") {
            return self.redact(text);
        }
        self.redact(&["$}", "secret:", TOTP].into_iter().fold(text.to_owned(), escape))
    }

    pub fn redact_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.redacted(bytes).into_owned()
    }

    fn redacted<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        self.patterns().fold(bytes.into(), |bytes, (secret, pattern)| {
            if !pattern.is_match(&bytes) {
                return bytes;
            }
            let mask = format!("${{secret:{}}}", secret.name);
            pattern.replace_all(&bytes, regex::bytes::NoExpand(mask.as_bytes())).into_owned().into()
        })
    }

    pub fn redact_error(&self, error: Error) -> Error {
        Error { message: self.redact(&error.message), hint: self.redact(&error.hint), ..error }
    }

    /// The name of a secret that is in `bytes` and may not go to `destination`.
    pub fn leaked(&self, bytes: &[u8], destination: &Url) -> Option<&str> {
        let at_home = |value| {
            let origin = destination.origin().ascii_serialization();
            self.0.iter().any(|twin| &twin.value == value && twin.origins.contains(&origin))
        };
        self.patterns()
            .find(|(secret, pattern)| pattern.is_match(bytes) && !at_home(&secret.value))
            .map(|(secret, _)| secret.name.as_str())
    }

    fn patterns(&self) -> impl Iterator<Item = (&Secret, &regex::bytes::Regex)> {
        self.0.iter().filter_map(|secret| Some((&**secret, secret.spellings.as_ref()?)))
    }
}

fn now() -> Time {
    Time(0) + std::time::UNIX_EPOCH.elapsed().unwrap_or_default()
}

/// Each character as itself or escaped for a URL, JSON or HTML; or the whole in base64 at any alignment.
fn spellings(value: &str) -> Option<regex::bytes::Regex> {
    if value.len() > 16 << 10 {
        return None;
    }
    let mut ways = vec![value.chars().map(character).collect::<String>()];
    for (padding, skipped) in [(0, 0), (1, 2), (2, 3)] {
        let shifted = [&[0; 2][..padding], value.as_bytes()].concat();
        for encoded in [STANDARD_NO_PAD.encode(&shifted), URL_SAFE_NO_PAD.encode(&shifted)] {
            let own = &encoded[skipped..shifted.len() * 4 / 3];
            if own.len() >= 8 {
                ways.push(regex::escape(own));
            }
        }
    }
    regex::bytes::RegexBuilder::new(&ways.join("|")).size_limit(64 << 20).build().ok()
}

fn character(c: char) -> String {
    if c.is_ascii_alphanumeric() {
        return c.to_string();
    }
    // What is echoed inside another text is escaped again, to any depth.
    let backslash = r"(?:\\|%(?:25)*5[cC])";
    let percent: String = c.to_string().bytes().map(|byte| format!("%(?:25)*{byte:02x}")).collect();
    let json: String = c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("{backslash}+u{unit:04x}")).collect();
    let short = match c {
        ' ' => r"|\+".into(),
        '\n' => format!("|{backslash}n"),
        '\r' => format!("|{backslash}r"),
        '\t' => format!("|{backslash}t"),
        _ => String::new(),
    };
    let (itself, number) = (regex::escape(&c.to_string()), u32::from(c));
    let entity = format!(r"(?:&|\\u0026)(?:amp;)*(?:#0*{number}|#x0*{number:x}|[a-z]{{2,8}});");
    format!("{backslash}*(?:(?i-u:{percent}|{json}|{entity})|{itself}{short})")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_hidden_in_every_spelling_and_stays_on_its_origin() {
        let secrets = Secrets::new([("PW".into(), vec!["https://a.test".into()], Some("hörse &bat/7".into()))]);
        for spelling in ["hörse &bat/7", "h%C3%B6rse+%26bat%2F7", r"h\u00f6rse \u0026bat\/7", "hörse &amp;bat&#x2F;7"]
        {
            assert_eq!(secrets.redact(&format!("<{spelling}>")), "<${secret:PW}>");
        }
        let basic = STANDARD_NO_PAD.encode("user:hörse &bat/7");
        let (home, away) = ("https://a.test/x".parse().unwrap(), "https://b.test/".parse().unwrap());
        assert_eq!(secrets.leaked(basic.as_bytes(), &away), Some("PW"));
        assert_eq!(secrets.leaked(basic.as_bytes(), &home), None);
        assert_eq!(secrets.value("PW", &away).unwrap_err().code, "secret_refused");
    }
}
