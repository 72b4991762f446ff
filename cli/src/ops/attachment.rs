//! Pictures and downloads in answers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// Bytes in an answer. MCP shows a picture as one, and the SDKs check the digest.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Attachment {
    pub mime: String,
    pub size: usize,
    pub sha256: String,
    pub base64: String,
}

impl Attachment {
    pub fn new(mime: &str, bytes: &[u8]) -> Self {
        Self { mime: mime.into(), size: bytes.len(), sha256: Self::digest(bytes), base64: STANDARD.encode(bytes) }
    }

    pub fn digest(bytes: &[u8]) -> String {
        hex::encode(Sha256::digest(bytes))
    }
}
