//! JSON-RPC 2.0 messages.

use sendonce_core::{Error, Result};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::lines::encode;

pub const CANCEL: &str = "cancel";
/// Stands for the end of input, from a client or relay that may still want to cancel.
pub const LEAVE: &str = "leave";

#[derive(Serialize, Deserialize)]
enum Version {
    #[serde(rename = "2.0")]
    Two,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    jsonrpc: Version,
    /// A request with none gets no answer.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub id: Option<Id>,
    pub method: String,
    #[serde(default)]
    params: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline_ms: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged, expecting = "an id is a string or a number")]
pub enum Id {
    Null,
    Number(serde_json::Number),
    Text(String),
}

/// The parameters of [`CANCEL`], and all that is read of a message that is no request.
#[derive(Serialize, Deserialize)]
pub struct Named {
    pub id: Id,
}

#[derive(Serialize, Deserialize)]
pub struct Response {
    jsonrpc: Version,
    pub id: Id,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<Fault>,
}

#[derive(Serialize, Deserialize)]
struct Fault {
    code: i32,
    message: String,
    data: Error,
}

/// Tells a `null` from a member that is not there.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(member: D) -> Result<Option<T>, D::Error> {
    T::deserialize(member).map(Some)
}

impl Request {
    pub fn line(id: Option<Id>, method: &str, params: Box<RawValue>) -> Vec<u8> {
        encode(&Self { jsonrpc: Version::Two, id, method: method.into(), params: Some(params), deadline_ms: None })
    }

    /// Fails with the answer to give.
    pub fn parse(line: &[u8]) -> Result<Self, Vec<u8>> {
        match serde_json::from_slice(line) {
            Ok(request) if line.trim_ascii_start().starts_with(b"{") => Ok(request),
            Ok(_) => Err(refusal(line, "it is not an object")),
            Err(why) => Err(refusal(line, why)),
        }
    }

    pub fn params(&self) -> &RawValue {
        self.params.as_deref().unwrap_or(no_params())
    }
}

pub fn no_params() -> &'static RawValue {
    serde_json::from_str("{}").expect("it is JSON")
}

/// The answer to a line that is no request.
pub fn refusal(line: &[u8], why: impl std::fmt::Display) -> Vec<u8> {
    let hint = r#"Send one object a line, in UTF-8: {"jsonrpc": "2.0", "id": 1, "method": "…", "params": {…}}"#;
    let (id, code, cause) = match serde_json::from_slice::<&RawValue>(line) {
        Err(why) => (None, "bad_json", format!("the message is not JSON: {why}")),
        Ok(json) => {
            let named = serde_json::from_str::<Named>(json.get()).ok().filter(|_| json.get().starts_with('{'));
            let why = why.to_string();
            (named, "bad_message", format!("the message is no request: {}", sendonce_core::text::clip(&why)))
        }
    };
    Response::line(id.map_or(Id::Null, |named| named.id), Err(Error::new(code, cause, hint)))
}

impl Response {
    pub fn line(id: Id, answer: Result<Box<RawValue>>) -> Vec<u8> {
        let (result, error) = match answer {
            Ok(result) => (Some(result), None),
            Err(data) => (None, Some(Fault { code: number(&data), message: data.message.clone(), data })),
        };
        encode(&Self { jsonrpc: Version::Two, id, result, error })
    }

    pub fn answer(self) -> Result<Box<RawValue>> {
        self.error.map_or(Ok(self.result.unwrap_or_default()), |fault| Err(fault.data))
    }
}

fn number(error: &Error) -> i32 {
    match &*error.code {
        "bad_json" => -32700,
        "bad_message" | "bad_message_size" => -32600,
        "bad_method" => -32601,
        _ if error.is_bad_input() => -32602,
        "internal" => -32603,
        _ => -32000,
    }
}
