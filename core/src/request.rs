//! A write as the approver reads it: field by field, with nothing that could change its meaning left out.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::capability::Capability;
use crate::{Error, Result, text};

const OVERRIDE_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub namespace: String,
    /// For `http`, the method.
    pub action: String,
    /// For `http`, the URL without its query, which is among the fields.
    pub scope: String,
    pub fields: Vec<Field>,
    /// Further capabilities that it uses, such as the fields of a GraphQL operation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub also: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Field {
    pub place: Place,
    pub name: String,
    /// `None` for an anti-forgery token, which is not stored and may differ.
    pub value: Option<String>,
    /// How it was written, where `name` and `value` do not settle that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spelling: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Query,
    Header,
    Form,
    /// The name is a JSON Pointer, and the value is JSON text.
    Json,
    /// The value gives the file's name, size, type and digest.
    File,
    /// A whole body of text.
    Body,
    /// The value gives the size and digest of something that is not text.
    Bytes,
    /// One step of a send that has no wire. The name is its number, and the value says what it does.
    Step,
    /// Not sent: what the site showed just before the write.
    Shown,
}

impl Request {
    /// The scope with its query.
    pub fn location(&self) -> String {
        let query = self.fields.iter().filter(|field| field.place == Place::Query).map(Field::as_pair);
        let query = query.collect::<Vec<_>>().join("&");
        if query.is_empty() { self.scope.clone() } else { format!("{}?{query}", self.scope) }
    }

    /// What it asks for outright, and what else a server may take it for.
    pub fn capabilities(&self) -> Result<(Capability, Vec<Capability>)> {
        let own = match self.export() {
            Some((app, export)) => Capability::export(app, export),
            None => Capability::new(&self.namespace, &self.action, &self.location())?,
        };
        let overrides = self.fields.iter().filter(|field| self.namespace == "http" && field.overrides_the_method());
        let other = |field: &Field| Capability {
            action: field.value.as_deref().unwrap_or_default().trim_matches(['"', ' ']).to_ascii_uppercase(),
            ..own.clone()
        };
        let others =
            overrides.map(other).map(Ok).chain(self.also.iter().map(|text| text.parse())).collect::<Result<_>>()?;
        Ok((own, others))
    }

    /// The app and export of a call. One with no `app` header is judged by its scope alone, as stored ledgers need.
    fn export(&self) -> Option<(&str, &str)> {
        let (app, export) =
            self.scope.split_once('/').filter(|_| self.namespace == "app" && self.action == "invoke")?;
        let names_it = |field: &Field| field.is_header("app") && field.value.as_deref() == Some(app);
        self.fields.iter().any(names_it).then_some((app, export))
    }

    /// What two requests share if the second would do the first again. A call is the same call to any version.
    pub fn identity(&self) -> Cow<'_, Self> {
        let mut identity = Cow::Borrowed(self);
        if self.export().is_some() {
            identity.to_mut().fields.retain(|field| !field.is_header("code"));
        }
        identity
    }

    pub fn all_capabilities(&self) -> Result<Vec<Capability>> {
        self.capabilities().map(|(own, others)| [vec![own], others].concat())
    }

    /// `form:FIELD:URL#VALUE`, if the form has that field and nothing else that a server could take for it.
    pub fn as_form(&self, name: &str) -> Option<Capability> {
        let stem =
            |name: &str| name.trim_start().split(['[', '\0']).next().unwrap_or_default().replace(['.', ' '], "_");
        let mut alike = self.fields.iter().filter(|it| stem(&it.name).eq_ignore_ascii_case(name));
        let field = alike.next().filter(|it| it.place == Place::Form && it.name == name && alike.next().is_none())?;
        // To some servers a bare `;` starts another field.
        let hides_one = |it: &Field| it.spelling.as_ref().is_some_and(|raw| raw.contains(';'));
        let scope = format!("{}#{}", self.scope, field.value.as_ref()?);
        Capability::new("form", name, &scope).ok().filter(|_| !self.fields.iter().any(hides_one))
    }

    pub fn same_endpoint(&self, other: &Self) -> bool {
        (&self.namespace, &self.action, &self.scope) == (&other.namespace, &other.action, &other.scope)
    }

    /// The first way in which `sent` is not this request, `vary` aside.
    pub fn difference(&self, sent: &Self, vary: &[String]) -> Option<Difference> {
        if !self.same_endpoint(sent) {
            let what = if self.action == sent.action { "the URL" } else { "the method" };
            return Some(Difference { what: what.into(), was: self.to_string(), now: sent.to_string() });
        }
        let (signed, sent) = (self.compared(vary), sent.compared(vary));
        let same = |a: &Field, b: &Field| a == b || (a.is_named_as(b) && a.varies(vary));
        let at = signed.iter().zip(&sent).take_while(|(a, b)| same(a, b)).count();
        let absent = || "absent".to_owned();
        let (field, was, now) = match (signed.get(at), sent.get(at)) {
            (None, None) => return None,
            (Some(a), Some(b)) if a.is_named_as(b) && a.value == b.value => {
                (a, a.shown(), "spelled another way".into())
            }
            (Some(a), Some(b)) if a.is_named_as(b) => (a, a.shown(), b.shown()),
            (Some(a), _) if !sent[at..].iter().any(|b| b.is_named_as(a)) => (a, a.shown(), absent()),
            (_, Some(b)) if !signed[at..].iter().any(|a| a.is_named_as(b)) => (b, absent(), b.shown()),
            (Some(field), _) | (_, Some(field)) => (field, field.shown(), "in another position".into()),
        };
        Some(Difference { what: field.label(), was, now })
    }

    /// A varying JSON Pointer may hold a value of any shape, so what is under it is left out.
    fn compared(&self, vary: &[String]) -> Vec<&Field> {
        self.fields.iter().filter(|field| field.place != Place::Json || !field.varies(vary)).collect()
    }

    pub fn redacted(mut self, redact: impl Fn(&str) -> String) -> Self {
        let fields = self.fields.iter_mut();
        let texts = fields.flat_map(|field| [Some(&mut field.name), field.value.as_mut(), field.spelling.as_mut()]);
        for text in texts.flatten().chain([&mut self.scope]).chain(&mut self.also) {
            *text = redact(text);
        }
        self
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace != "http" {
            write!(f, "{}:", self.namespace)?;
        }
        write!(f, "{} {}", text::visible(&self.action), text::visible(&self.location()))
    }
}

impl Field {
    pub fn new(place: Place, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { place, name: name.into(), value: Some(value.into()), spelling: None }
    }

    /// Such as `form amount`.
    pub fn label(&self) -> String {
        if self.place == Place::Shown {
            return text::word(&self.name).into();
        }
        let place = fmt::from_fn(|f| self.place.serialize(f));
        if self.name.is_empty() && self.place >= Place::Body {
            place.to_string()
        } else {
            format!("{place} {}", text::word(&self.name))
        }
    }

    /// The value, safe to show on one line.
    pub fn shown(&self) -> String {
        match (&self.value, self.place) {
            (None, _) => "(an anti-forgery token, which may differ)".into(),
            (Some(value), Place::Json | Place::File | Place::Bytes | Place::Step) => text::visible(value).into(),
            (Some(value), _) => text::quote(value),
        }
    }

    pub fn varies(&self, vary: &[String]) -> bool {
        let under = |pointer: &str, name: &str| {
            name.strip_prefix(pointer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        vary.iter().any(|name| match self.place {
            Place::Shown => false,
            Place::Header => name.eq_ignore_ascii_case(&self.name),
            Place::Json => under(name, &self.name) || under(name, self.name.get(1..).unwrap_or_default()),
            _ => *name == self.name,
        })
    }

    pub fn is_header(&self, name: &str) -> bool {
        self.place == Place::Header && self.name == name
    }

    pub fn is_named_as(&self, other: &Self) -> bool {
        (self.place, &self.name) == (other.place, &other.name)
    }

    /// As it stands in a query or a form.
    pub(crate) fn as_pair(&self) -> String {
        self.spelling.clone().unwrap_or_else(|| {
            let mut pair = url::form_urlencoded::Serializer::new(String::new());
            pair.append_pair(&self.name, self.value.as_deref().unwrap_or_default()).finish()
        })
    }

    pub fn overrides_the_method(&self) -> bool {
        match self.place {
            Place::Header => OVERRIDE_HEADERS.contains(&self.name.as_str()),
            _ => self.name.trim_start_matches('/').eq_ignore_ascii_case("_method"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub what: String,
    pub was: String,
    pub now: String,
}

impl From<Difference> for Error {
    fn from(Difference { what, was, now }: Difference) -> Self {
        let message = format!("{what} was {} in the rehearsal and is now {}", text::clip(&was), text::clip(&now));
        let hint = "Run it again, so that an approver reads the new request. Only a value with no meaning, such as a nonce, belongs in `vary`.";
        Self::new("request_changed", message, hint)
    }
}
