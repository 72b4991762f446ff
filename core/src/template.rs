//! Text with `${name}` and `${secret:NAME}` in it. `${$}` is a dollar sign, for a literal `${`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// `${totp:NAME}` is kept as the secret `totp:NAME`, which stands for NAME's current one-time code.
pub const TOTP: &str = "totp:";

/// Text whose parameters are filled in, and whose secrets are still only named.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct Template(Vec<Piece>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Secret(String),
}

impl Template {
    /// `parameter` gets a name and the text before it. What it returns stays text: it is not scanned again.
    pub fn parse(source: &str, mut parameter: impl FnMut(&str, &str) -> Result<String>) -> Result<Self> {
        let (mut pieces, mut text, mut rest) = (Vec::new(), String::new(), source);
        while let Some((before, after)) = rest.split_once("${") {
            let (name, after) = after.split_once('}').ok_or_else(|| {
                Error::new(
                    "bad_effect",
                    "a `${` is never closed",
                    "Close it, or write `${$}{` for those two characters.",
                )
            })?;
            text.push_str(before);
            match name.strip_prefix("secret:") {
                Some(secret) => pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Secret(secret.into())]),
                None if name.starts_with(TOTP) => {
                    pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Secret(name.into())])
                }
                None if name == "$" => text.push('$'),
                None => text += &parameter(name, &text)?,
            }
            rest = after;
        }
        pieces.push(Piece::Text(text + rest));
        Ok(Self(pieces))
    }

    pub fn literal(text: impl Into<String>) -> Self {
        Self(vec![Piece::Text(text.into())])
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| if let Piece::Secret(name) = piece { Some(&**name) } else { None })
    }

    pub fn has_secret(&self) -> bool {
        self.secrets().next().is_some()
    }

    /// The text, for a place where no secret may go.
    pub fn plain(&self) -> Result<String> {
        self.expand(|name| {
            let hint = "A secret goes into a password field with `fill`, or into an `http` step.";
            Err(Error::new("bad_effect", format!("the secret {name} cannot be used here"), hint))
        })
    }

    /// The text with a stand-in for each secret, to tell its form or where it leads without reading any.
    pub fn masked(&self) -> String {
        self.expand(|_| Ok("secret".into())).unwrap_or_default()
    }

    pub fn expand(&self, mut secret: impl FnMut(&str) -> Result<String>) -> Result<String> {
        let expand = |piece: &Piece| match piece {
            Piece::Text(text) => Ok(text.clone()),
            Piece::Secret(name) => secret(name),
        };
        self.0.iter().map(expand).collect()
    }
}

impl From<Template> for String {
    fn from(template: Template) -> Self {
        let source = |piece| match piece {
            Piece::Text(text) => text.replace("${", "${$}{"),
            Piece::Secret(name) => format!("${{secret:{name}}}"),
        };
        template.0.into_iter().map(source).collect()
    }
}

impl TryFrom<String> for Template {
    type Error = Error;

    fn try_from(source: String) -> Result<Self> {
        Self::parse(&source, |name, _| Err(missing_parameter(name)))
    }
}

pub fn missing_parameter(name: &str) -> Error {
    let hint = format!("Pass --param {name}=VALUE, or write `${{$}}{{` for a literal `${{`.");
    Error::new("bad_parameter", format!("the parameter `{name}` has no value"), hint)
}
