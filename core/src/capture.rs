//! From an HTTP message to a [`Request`]. What cannot be read with certainty is kept whole, as text or by digest.

use futures::FutureExt;
use percent_encoding::percent_decode_str;
use sha2::{Digest, Sha256};
use url::Url;

use crate::document::Document;
use crate::request::{Field, Place, Request};
use crate::{graphql, text};

/// A larger body, or part of one, is shown by size and digest.
const MAX_TEXT: usize = 8 << 20;
const FROM_THE_BROWSER: &[&str] = &[
    "accept-encoding",
    "authorization",
    "cookie",
    "dnt",
    "origin",
    "ping-from",
    "ping-to",
    "priority",
    "referer",
    "upgrade-insecure-requests",
    "user-agent",
];
const TRACING: &[&str] = &[
    "b3",
    "baggage",
    "newrelic",
    "request-id",
    "sentry-trace",
    "traceparent",
    "tracestate",
    "uber-trace-id",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
    "x-correlation-id",
    "x-request-id",
];
const ANTI_FORGERY: &[&str] =
    &["csrf", "xsrf", "authenticity_token", "requestverificationtoken", "antiforgery", "anti-forgery"];
const ANTI_FORGERY_NAMES: &[&str] =
    &["_token", "_wpnonce", "x-wp-nonce", "form_key", "form_token", "atl_token", "sesskey", "sectok"];

/// Who chose the headers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Author {
    /// A browser or another client, which adds headers of its own.
    Client,
    /// An `http` step, whose every header counts.
    Step,
}

pub fn capture<'a>(
    method: &str,
    url: &Url,
    headers: impl Iterator<Item = (&'a str, &'a [u8])>,
    body: &[u8],
    author: Author,
) -> Request {
    let mut headers: Vec<Field> = headers.map(|(name, value)| header(name, value)).collect();
    headers.sort_by(|a, b| a.name.cmp(&b.name));
    let declared = headers.iter().find(|field| field.name == "content-type").and_then(|field| field.value.as_deref());
    let kind = declared.and_then(|kind| kind.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase();
    let also = graphql::capabilities(method, url, &kind, str::from_utf8(body).ok().filter(|_| body.len() <= MAX_TEXT));
    let content = content(&mut headers, body);
    headers.retain(|field| author == Author::Step || !is_incidental(field));
    let query = url.query().into_iter().flat_map(|query| pairs(Place::Query, query));
    let mut fields: Vec<Field> = query.chain(headers).chain(content).collect();
    for field in fields.iter_mut().filter(|field| author == Author::Client && is_anti_forgery(field)) {
        (field.value, field.spelling) = (None, None);
    }
    Request {
        namespace: "http".into(),
        action: method.into(),
        scope: url[..url::Position::AfterPath].into(),
        fields,
        also,
    }
}

fn header(name: &str, value: &[u8]) -> Field {
    match str::from_utf8(value) {
        Ok(value) => Field::new(Place::Header, name, value),
        Err(_) => Field {
            spelling: Some(hex::encode(value)),
            ..Field::new(Place::Header, name, String::from_utf8_lossy(value))
        },
    }
}

/// Whether the browser or a tracing library set the header, rather than the page.
fn is_incidental(header: &Field) -> bool {
    let (name, value) = (header.name.as_str(), header.value.as_deref().unwrap_or_default());
    match name {
        "accept" => value == "*/*" || value.starts_with("text/html,application/xhtml+xml,"),
        "accept-language" => value.contains(";q="),
        "cache-control" | "pragma" => value == "max-age=0" || value == "no-cache",
        _ => {
            FROM_THE_BROWSER.contains(&name)
                || TRACING.contains(&name)
                || ["sec-", "x-b3-", "x-datadog-"].iter().any(|prefix| name.starts_with(prefix))
        }
    }
}

fn is_anti_forgery(field: &Field) -> bool {
    let name = field.name.rsplit('/').next().unwrap_or_default().to_ascii_lowercase();
    field.place <= Place::Json
        && (ANTI_FORGERY.iter().any(|mark| name.contains(mark)) || ANTI_FORGERY_NAMES.contains(&name.as_str()))
}

/// The body's fields. A multipart boundary is taken out of `headers`, since it is new each time.
fn content(headers: &mut [Field], body: &[u8]) -> Vec<Field> {
    if body.is_empty() {
        return Vec::new();
    }
    let compressed = headers.iter().any(|field| field.name == "content-encoding");
    let mut types = headers.iter_mut().filter(|field| field.name == "content-type");
    let declared = types.next().and_then(|field| field.value.as_mut()).filter(|_| types.next().is_none());
    let lower = declared.as_deref().map(|kind| kind.to_ascii_lowercase()).unwrap_or_default();
    let is_utf8 = !lower.contains("charset") || lower.contains("utf-8");
    let readable = str::from_utf8(body).ok().filter(|_| body.len() <= MAX_TEXT && !compressed);
    let parsed = match (lower.split(';').next().unwrap_or_default().trim(), readable, declared) {
        ("multipart/form-data", _, Some(declared)) if !compressed => multipart(declared, body),
        ("application/x-www-form-urlencoded", Some(form), _) => Some(pairs(Place::Form, form).collect()),
        (kind, Some(source), _) if is_utf8 && (kind.contains("json") || source.starts_with(['{', '['])) => json(source),
        _ => None,
    };
    parsed.unwrap_or_else(|| match readable {
        Some(text) => vec![Field::new(Place::Body, "", text)],
        None => vec![Field::new(Place::Bytes, "", measure(body))],
    })
}

pub fn measure(bytes: &[u8]) -> String {
    format!("{} bytes, sha256:{}", bytes.len(), hex::encode(Sha256::digest(bytes)))
}

fn pairs(place: Place, source: &str) -> impl Iterator<Item = Field> {
    source.split('&').map(move |pair| {
        let decode = |part: &str| {
            let spaced = part.replace('+', " ");
            percent_decode_str(&spaced).decode_utf8().map_or_else(|_| part.to_owned(), Into::into)
        };
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        let field = Field::new(place, decode(name), decode(value));
        Field { spelling: (field.as_pair() != pair).then(|| pair.into()), ..field }
    })
}

/// A JSON text's leaves. `None` unless every reader of it would agree on them.
pub fn json(source: &str) -> Option<Vec<Field>> {
    /// `shape` tells `[x]` from `{"0": x}`, which share a pointer.
    fn leaves(
        document: &Document,
        pointer: String,
        shape: String,
        fields: &mut Vec<Field>,
        room: &mut usize,
    ) -> Option<()> {
        *room = room.checked_sub(pointer.len())?;
        match document {
            Document::List(items) if !items.is_empty() => (items.iter().enumerate())
                .try_for_each(|(n, item)| leaves(item, format!("{pointer}/{n}"), format!("{shape}["), fields, room)),
            Document::Map(entries) if !entries.is_empty() => {
                let mut sorted: Vec<_> = entries.iter().collect();
                sorted.sort_by_key(|(key, _)| key);
                sorted.into_iter().try_for_each(|(key, value)| {
                    let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                    leaves(
                        value,
                        pointer,
                        format!("{shape}{}", if key.parse::<usize>().is_ok() { '#' } else { '{' }),
                        fields,
                        room,
                    )
                })
            }
            leaf => {
                let spelling = shape.contains('#').then_some(shape);
                fields.push(Field { spelling, ..Field::new(Place::Json, pointer, leaf.to_json()) });
                Some(())
            }
        }
    }
    // Each leaf repeats the keys above it, so long keys could multiply the body's size.
    let (mut fields, mut room) = (Vec::new(), 4 * MAX_TEXT);
    leaves(&Document::from_json(source).ok()?, String::new(), String::new(), &mut fields, &mut room)?;
    Some(fields)
}

fn multipart(declared: &mut String, body: &[u8]) -> Option<Vec<Field>> {
    let boundary = multer::parse_boundary(&*declared).ok()?;
    // Text before the first boundary or after the last would leave unread.
    let is_framed = body.starts_with(format!("--{boundary}\r\n").as_bytes())
        && body.trim_ascii_end().ends_with(format!("\r\n--{boundary}--").as_bytes());
    // Browsers send a form with no fields as the closing boundary alone.
    let is_empty = body.trim_ascii_end() == format!("--{boundary}--").as_bytes();
    if !has_one("boundary", declared) || !(is_framed || is_empty) {
        return None;
    }
    let whole = futures::stream::iter([Ok::<_, std::convert::Infallible>(body.to_vec())]);
    let mut parts = multer::Multipart::new(whole, boundary.as_str());
    let mut fields = Vec::new();
    // The whole body is at hand, so none of these futures waits.
    while let Some(part) = parts.next_field().now_or_never()?.ok()? {
        let (name, file) = (part.name()?.to_owned(), part.file_name().map(text::quote));
        let dispositions = part.headers().get_all("content-disposition").iter();
        let dispositions: Vec<_> = dispositions.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        let disposition = dispositions.join(";");
        // multer also finds `name=` inside another parameter's quotes.
        let is_its_name = |it: &str| it == format!("name=\"{name}\"") || it == format!("name={name}");
        (has_one("name", &disposition) && disposition.split(';').map(str::trim).any(is_its_name)).then_some(())?;
        let kind = part.content_type().map_or("no type".into(), ToString::to_string);
        let headers =
            part.headers().iter().map(|(name, value)| format!("{name}: {}\n", value.as_bytes().escape_ascii()));
        let spelling = Some(headers.collect());
        let bytes = part.bytes().now_or_never()?.ok()?;
        let field = match (file, str::from_utf8(&bytes).ok().filter(|_| bytes.len() <= MAX_TEXT)) {
            (Some(file), _) => Field::new(Place::File, name, format!("{file}, {kind}, {}", measure(&bytes))),
            (None, Some(value)) => Field::new(Place::Form, name, value),
            (None, None) => Field::new(Place::Bytes, name, measure(&bytes)),
        };
        fields.push(Field { spelling, ..field });
    }
    // Some servers find a boundary after a bare line feed, or read on past the closing one.
    (memchr::memmem::find_iter(body, &format!("--{boundary}")).count() == fields.len() + 1).then_some(())?;
    *declared = declared.split(';').filter(|parameter| !has_one("boundary", parameter)).collect::<Vec<_>>().join(";");
    Some(fields)
}

/// Whether a header has that parameter exactly once. Servers disagree on which of two counts.
fn has_one(name: &str, header: &str) -> bool {
    header.split(';').filter(|parameter| parameter.trim_start().to_ascii_lowercase().starts_with(name)).count() == 1
}
