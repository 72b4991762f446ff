//! The request that an `http` step describes.

use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sendonce_core::capability::parse_url;
use sendonce_core::step::HttpStep;
use sendonce_core::{Error, Result};
use url::Url;

use crate::secrets::Secrets;
use crate::upstream::Outgoing;

const ESCAPED: &percent_encoding::AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':');

/// Where the step goes. That is fixed before any secret is in place, and an escaped secret cannot move it.
pub fn destination(step: &HttpStep) -> Result<Url> {
    parse_url(&step.url.masked())
}

pub fn outgoing(step: &HttpStep, secrets: &Secrets) -> Result<Outgoing> {
    let destination = destination(step)?;
    let secret = |name: &str| secrets.value(name, &destination);
    let reveal = |template| secrets.reveal(template, &destination);
    let escaped = |name: &str| Ok(utf8_percent_encode(&secret(name)?, ESCAPED).to_string());
    let mut url = if step.url.has_secret() { parse_url(&step.url.expand(escaped)?)? } else { destination.clone() };
    url.set_fragment(None);

    let (kind, body) = if let Some(json) = &step.json {
        let inside_a_string = |name: &str| {
            let quoted = serde_json::Value::from(secret(name)?).to_string();
            Ok(quoted[1..quoted.len() - 1].to_owned())
        };
        (Some("application/json"), json.expand(inside_a_string)?)
    } else if let Some(form) = &step.form {
        let pairs = form.iter().map(|(name, value)| Ok((name, reveal(value)?))).collect::<Result<Vec<_>>>()?;
        (
            Some("application/x-www-form-urlencoded"),
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish(),
        )
    } else {
        (None, step.body.as_ref().map(reveal).transpose()?.unwrap_or_default())
    };

    let unusable = |what: &str| Error::new("bad_effect", format!("{what} cannot be sent"), "Check it for line breaks.");
    let mut headers = HeaderMap::new();
    for (name, value) in &step.headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_bytes(reveal(value)?.as_bytes()).ok());
        let (name, value) = header.ok_or_else(|| unusable(&format!("the header {name}")))?;
        headers.append(name, value);
    }
    for (name, value) in [(CONTENT_TYPE, kind), (ACCEPT, Some("*/*")), (USER_AGENT, Some("sendonce"))] {
        if let Some(value) = value {
            headers.entry(name).or_insert(HeaderValue::from_static(value));
        }
    }
    Ok(Outgoing { method: step.method().parse().map_err(|_| unusable("the method"))?, url, headers, body: body.into() })
}
