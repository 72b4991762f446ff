//! Capabilities (`namespace:action:scope`) and the patterns that match them.

use std::borrow::Cow;
use std::fmt;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{Error, Result, text};

/// The namespaces whose scope is a URL.
const ON_THE_WEB: [&str; 3] = ["http", "ws", "graphql"];

pub fn glob(pattern: &str, text: &str) -> bool {
    let is_wild = || pattern.bytes().any(|byte| byte == b'*' || byte == 0);
    pattern == "*"
        || pattern == text
        || (is_wild() && wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern).matches(text))
}

/// An absolute web URL that means the same to us and to any server.
pub fn parse_url(source: &str) -> Result<Url> {
    let refuse =
        |why: &str, hint: &str| Error::new("bad_url", format!("{} {why}", text::quote(&text::clip(source))), hint);
    let url = Url::parse(source).ok().filter(|url| matches!(url.scheme(), "http" | "https" | "ws" | "wss"));
    let url = url.ok_or_else(|| refuse("is not a web URL", "Start it with https:// or http://."))?;
    if !url.username().is_empty() || url.password().is_some() {
        let hint = "Put the credential in an Authorization header, as ${secret:NAME}.";
        return Err(Error::new("bad_url", "the URL has a user name or password in it", hint));
    }
    let hides_traversal = |segment: &str| {
        let once = percent_decode_str(segment).decode_utf8_lossy();
        let twice = percent_decode_str(&once).decode_utf8_lossy();
        segment != ".." && twice.split(['/', '\\']).any(|part| part.split(';').next() == Some(".."))
    };
    let may_hide_one = source.contains('%') || source.contains("..");
    if may_hide_one && source.split(['?', '#']).next().unwrap_or_default().split('/').any(hides_traversal) {
        return Err(refuse("has an encoded `..` in its path", "Write the path that you mean."));
    }
    Ok(url)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Capability {
    pub namespace: String,
    pub action: String,
    pub scope: Scope,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Url(Url),
    Name(String),
    /// One export of an app, which a pattern may name as `APP` or as `APP/EXPORT`.
    Export {
        app: String,
        path: String,
    },
}

impl Capability {
    pub fn export(app: &str, export: &str) -> Self {
        let scope = Scope::Export { app: app.into(), path: format!("{app}/{export}") };
        Self { namespace: "app".into(), action: "invoke".into(), scope }
    }

    pub fn new(namespace: &str, action: &str, scope: &str) -> Result<Self> {
        let scope =
            if ON_THE_WEB.contains(&namespace) { Scope::Url(parse_url(scope)?) } else { Scope::Name(scope.into()) };
        Ok(Self { namespace: namespace.into(), action: action.into(), scope })
    }
}

impl std::str::FromStr for Capability {
    type Err = Error;

    fn from_str(source: &str) -> Result<Self> {
        let mut parts = source.splitn(3, ':');
        let mut part = || parts.next().unwrap_or_default();
        Self::new(part(), part(), part())
    }
}

/// Without the query, as a rule would name it.
impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:", self.namespace, self.action)?;
        match &self.scope {
            Scope::Url(url) => write!(f, "{}{}", &url[..url::Position::AfterPath], &url[url::Position::AfterQuery..]),
            Scope::Name(name) | Scope::Export { path: name, .. } => f.write_str(name),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline, with = "String")]
pub struct Pattern {
    source: String,
    namespace: String,
    action: String,
    scope: String,
    url: Option<UrlPattern>,
}

/// How a pattern treats spellings that some servers take to be one path and others two.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// For letting through: only what is written.
    Exact,
    /// For holding back: any letter case, empty segments, `;parameters`, an encoded or longer query, and everything
    /// under a bare host.
    Wide,
    /// For a follow-up: a `*` stands for one segment.
    Segments,
}

impl Pattern {
    /// Reads `POST /path`, `POST URL` or `http:POST:URL`. A bare path is on `origin`.
    pub fn follow_up(source: &str, origin: &str) -> Result<Self> {
        let full = match source.split_once(' ').map(|(method, place)| (method, place.trim())) {
            Some((method, path)) if path.starts_with('/') => format!("http:{method}:{origin}{path}"),
            Some((method, url)) => format!("http:{method}:{url}"),
            None => source.into(),
        };
        let names_one = |pattern: &Self| {
            !pattern.action.contains('*')
                && pattern.url.as_ref().is_some_and(|url| url.names_host() && url.path.is_some())
        };
        Self::try_from(full).ok().filter(names_one).ok_or_else(|| {
            let hint =
                "Write one method and one path, such as `POST /orders/*/receipt` or `http:POST:https://host/path`.";
            Error::new("bad_effect", format!("{} cannot be a follow-up", text::quote(source)), hint)
        })
    }

    pub fn matches(&self, capability: &Capability, fit: Fit) -> bool {
        glob(&self.namespace, &capability.namespace)
            && glob(&self.action, &capability.action)
            && match (&capability.scope, &self.url) {
                (Scope::Url(url), Some(pattern)) => pattern.matches(url, fit),
                (Scope::Url(_), None) => false,
                // An app spells its name one way as a program and another in its window.
                (Scope::Name(name), _) if capability.namespace == "desktop" && capability.action != "file" => {
                    glob(&self.scope.to_lowercase(), &name.to_lowercase())
                }
                (Scope::Name(name), _) => glob(&self.scope, name),
                (Scope::Export { app, path }, _) => glob(&self.scope, app) || glob(&self.scope, path),
            }
    }

    /// Whether it names a host outright, with no `*`.
    pub fn names_host(&self) -> bool {
        self.url.as_ref().is_some_and(UrlPattern::names_host)
    }

    /// Whether this matches all that `other` does, judging by how the two are written.
    pub fn covers(&self, other: &Self) -> bool {
        // `APP` stands for `APP/*`.
        let respelled = || other.scope.split_once('/').map_or(format!("{}/*", other.scope), |(app, _)| app.into());
        glob(&self.namespace, &other.namespace)
            && glob(&self.action, &other.action)
            && (glob(&self.scope, &other.scope) || (other.namespace == "app" && glob(&self.scope, &respelled())))
    }

    /// Whether it is for apps of any name.
    pub fn is_for_any_app(&self) -> bool {
        self.scope.split('/').next() == Some("*")
    }
}

impl TryFrom<String> for Pattern {
    type Error = Error;

    fn try_from(source: String) -> Result<Self> {
        let refuse = |why: &str| {
            let hint = "Write namespace:action:scope, such as http:POST:https://shop.example/orders/*.";
            Error::new("bad_pattern", format!("{} {why}", text::quote(&text::clip(&source))), hint)
        };
        let mut parts = source.splitn(3, ':');
        let is_word =
            |part: &&str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "*_-".contains(c));
        let (Some(namespace), Some(action), Some(scope)) = (
            parts.next().filter(is_word),
            parts.next().filter(is_word),
            parts.next().filter(|scope| !scope.is_empty()),
        ) else {
            return Err(refuse("is not a capability pattern"));
        };
        let url = UrlPattern::parse(scope);
        if source.contains(text::is_invisible) || (url.is_none() && ON_THE_WEB.contains(&namespace)) {
            return Err(refuse("has no usable URL"));
        }
        let namespace = namespace.to_ascii_lowercase();
        let action = if namespace == "http" { action.to_ascii_uppercase() } else { action.into() };
        Ok(Self { namespace, action, scope: scope.into(), url, source })
    }
}

impl From<Pattern> for String {
    fn from(pattern: Pattern) -> Self {
        pattern.source
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.source)
    }
}

/// Each part is matched apart, so that a `*` in one cannot reach into another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct UrlPattern {
    scheme: String,
    host: String,
    port: String,
    pub(crate) path: Option<String>,
    query: Option<String>,
    fragment: Option<String>,
}

impl UrlPattern {
    pub(crate) fn parse(source: &str) -> Option<Self> {
        fn split(text: &str, at: char) -> (&str, Option<String>) {
            text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after.into())))
        }
        let (rest, fragment) = split(source, '#');
        let (rest, query) = split(rest, '?');
        let (scheme, rest) = rest.split_once("://").unwrap_or(("*", rest));
        let scheme = web_scheme(&scheme.to_ascii_lowercase()).to_owned();
        let (authority, path) = split(rest, '/');
        let (host, port) = match authority.rsplit_once(':').filter(|(_, port)| !port.contains(']')) {
            Some((host, port)) => (host, port),
            None if authority.ends_with('*') || scheme.contains('*') => (authority, "*"),
            None => (authority, if scheme == "https" { "443" } else { "80" }),
        };
        let host =
            if host.contains('*') { host.to_ascii_lowercase() } else { url::Host::parse(host).ok()?.to_string() };
        let valid = (glob(&scheme, "http") || glob(&scheme, "https"))
            && !host.contains([' ', '@'])
            && !port.is_empty()
            && port.chars().all(|c| c == '*' || c.is_ascii_digit());
        let path = path
            .map(|path| normal_path(&format!("/{path}")).into_owned())
            .or(authority.ends_with('*').then(|| "*".into()));
        valid.then(|| Self {
            scheme,
            host: host.trim_end_matches('.').into(),
            port: port.into(),
            path,
            query,
            fragment,
        })
    }

    pub(crate) fn names_host(&self) -> bool {
        !self.host.contains('*')
    }

    pub(crate) fn matches_origin(&self, url: &Url) -> bool {
        glob(&self.scheme, web_scheme(url.scheme()))
            && glob(&self.host, url.host_str().unwrap_or_default().trim_end_matches('.'))
            && glob(&self.port, &url.port_or_known_default().unwrap_or_default().to_string())
    }

    fn matches(&self, url: &Url, fit: Fit) -> bool {
        let part = |pattern: &Option<String>, text: Option<&str>| {
            pattern.as_ref().is_none_or(|pattern| glob(pattern, text.unwrap_or_default()))
        };
        self.matches_origin(url)
            && (part(&self.query, url.query()) || (fit == Fit::Wide && self.has_its_pairs_in(url)))
            && part(&self.fragment, url.fragment())
            && self.matches_path(&normal_path(url.path()), fit)
    }

    /// Whether each pair of the pattern's query is somewhere in the URL's, once both are decoded.
    fn has_its_pairs_in(&self, url: &Url) -> bool {
        url::form_urlencoded::parse(self.query.as_deref().unwrap_or_default().as_bytes())
            .all(|wanted| url.query_pairs().any(|(name, value)| glob(&wanted.0, &name) && glob(&wanted.1, &value)))
    }

    fn matches_path(&self, path: &str, fit: Fit) -> bool {
        let Some(pattern) = &self.path else { return path == "/" || fit == Fit::Wide };
        let loosely = |path: &str| {
            let segments =
                path.split('/').flat_map(|segment| segment.split(';').next().unwrap_or_default().split("%2F"));
            segments
                .filter(|segment| !matches!(*segment, "" | "."))
                .fold(String::new(), |all, it| all + "/" + it)
                .to_lowercase()
        };
        match fit {
            Fit::Exact => glob(pattern, path),
            Fit::Wide => glob(pattern, path) || glob(&loosely(pattern), &loosely(path)),
            Fit::Segments => {
                pattern.split('/').count() == path.split('/').count()
                    && pattern.split('/').zip(path.split('/')).all(|(pattern, segment)| glob(pattern, segment))
            }
        }
    }
}

/// A WebSocket belongs to the origin of its handshake.
fn web_scheme(scheme: &str) -> &str {
    match scheme {
        "ws" => "http",
        "wss" => "https",
        other => other,
    }
}

/// One spelling for each path: escapes undone, but for the slash, and no empty segments.
fn normal_path(path: &str) -> Cow<'_, str> {
    if path.starts_with('/') && !path.contains('%') && !path.contains("//") {
        return path.into();
    }
    let segment = |segment| percent_decode_str(segment).decode_utf8_lossy().replace('%', "%25").replace('/', "%2F");
    let mut normal: String =
        path.split('/').filter(|part| !part.is_empty()).map(|part| format!("/{}", segment(part))).collect();
    if path.ends_with('/') {
        normal.push('/');
    }
    normal.into()
}
