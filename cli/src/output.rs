//! What a command prints: one JSON object for programs, or a few lines for people.

use std::io::Write;
use std::time::{Duration, Instant};

use sendonce_core::{Error, text};
use serde::Serialize;

pub const BAD_INPUT: u8 = 64;

/// An answer as people read it.
pub trait Present: Serialize {
    /// Each is printed as one line of text, whatever is in it.
    fn lines(&self) -> Vec<String>;
}

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Returns the exit code for success.
    pub fn print(self, answer: &impl Present) -> u8 {
        self.print_as(answer, || answer.lines())
    }

    pub fn print_as(self, answer: &impl Serialize, lines: impl FnOnce() -> Vec<String>) -> u8 {
        if self.json {
            // Written as it is made: an answer can list a million effects.
            let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
            write_json(&mut out, answer);
            write(out, [""]);
        } else {
            write(std::io::stdout().lock(), lines());
        }
        0
    }

    pub fn error(self, error: &Error) -> u8 {
        if self.json {
            self.print_as(&serde_json::json!({ "error": error }), Vec::new);
        } else {
            tell([format!("error: {error}"), error.hint.clone()]);
        }
        if error.is_bad_input() { BAD_INPUT } else { 1 }
    }
}

pub fn write_json(out: impl Write, value: &impl Serialize) {
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(out, Visible));
}

/// JSON's own escapes leave some characters that a terminal obeys.
struct Visible;

impl serde_json::ser::Formatter for Visible {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> std::io::Result<()> {
        out.write_all(text::visible(fragment).as_bytes())
    }

    fn write_raw_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> std::io::Result<()> {
        // These can only be white space here, and an escape between two tokens would not be JSON.
        self.write_string_fragment(out, &fragment.replace(['\t', '\n', '\r'], " "))
    }
}

/// For the person at the terminal, beside the answer.
pub fn tell(lines: impl IntoIterator<Item = impl AsRef<str>>) {
    write(std::io::stderr().lock(), lines);
}

/// A reader that has gone is no reason to fail: the work is done.
fn write(out: impl Write, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    let mut out = std::io::BufWriter::new(out);
    let _ = lines
        .into_iter()
        .try_for_each(|line| writeln!(out, "{}", text::visible(line.as_ref())))
        .and_then(|()| out.flush());
}

/// Tells each second what share of some long work is done.
pub fn progress(what: &'static str) -> impl FnMut(f64) {
    let mut told = Instant::now();
    move |share| {
        if told.elapsed() > Duration::from_secs(1) {
            told = Instant::now();
            tracing::info!("{what}: {:.0}%", share * 100.0);
        }
    }
}

/// Such as `1 effect` and `2 effects`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
