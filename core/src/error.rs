//! The one shape of every refusal: what went wrong, and what to do next.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Error {
    /// Stable, for programs. A code that starts with `bad_` blames the caller's input.
    pub code: String,
    pub message: String,
    /// The next step.
    pub hint: String,
    /// Whether the same call may work later with nothing changed.
    pub retryable: bool,
}

impl Error {
    pub fn new(code: &str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), hint: hint.into(), retryable: false }
    }

    pub fn retryable(self) -> Self {
        Self { retryable: true, ..self }
    }

    /// Says where it happened: a file, a step, a record.
    pub fn at(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }

    pub fn is_bad_input(&self) -> bool {
        self.code.starts_with("bad_")
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for Error {}
