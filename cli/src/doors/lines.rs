//! One message a line, with bounded memory.

use sendonce_core::Error;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::sync::mpsc;

/// Room for the largest effect with all of its uploads in base64.
pub const MAX_MESSAGE: usize = 160 << 20;
const BUFFER: usize = 1 << 16;

pub struct Lines<R> {
    input: BufReader<R>,
    line: Vec<u8>,
    oversized: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(input: R) -> Self {
        Self { input: BufReader::with_capacity(BUFFER, input), line: Vec::new(), oversized: false }
    }

    /// The next line that is not blank, or `None` at the end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<Result<Vec<u8>, Error>> {
        loop {
            let chunk = self.input.fill_buf().await.unwrap_or_default();
            let (ended, newline) = (chunk.is_empty(), chunk.iter().position(|byte| *byte == b'\n'));
            let part = &chunk[..newline.unwrap_or(chunk.len())];
            self.oversized |= self.line.len() + part.len() > MAX_MESSAGE;
            if self.oversized {
                self.line = Vec::new();
            } else {
                self.line.extend_from_slice(part);
            }
            let used = part.len() + usize::from(newline.is_some());
            self.input.consume(used);
            if !ended && newline.is_none() {
                continue;
            }
            let line = std::mem::take(&mut self.line);
            if std::mem::take(&mut self.oversized) {
                return Some(Err(oversized()));
            } else if !line.trim_ascii().is_empty() {
                return Some(Ok(line));
            } else if ended {
                return None;
            }
        }
    }
}

pub fn oversized() -> Error {
    let message = format!("the message is over the limit of {} MiB", MAX_MESSAGE >> 20);
    Error::new("bad_message_size", message, "Send less in one request.")
}

/// A message as a line. Raw JSON in it may hold line breaks, which can only be white space.
pub fn encode(message: &impl serde::Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("a message has only text keys");
    if line.contains(&b'\n') || line.contains(&b'\r') {
        line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    }
    line.push(b'\n');
    line
}

/// Writes until there are no more senders. Lines that are ready together share one system call.
pub async fn write_all(mut lines: mpsc::Receiver<Vec<u8>>, output: impl AsyncWrite + Unpin) -> std::io::Result<()> {
    let mut output = BufWriter::with_capacity(BUFFER, output);
    while let Some(line) = lines.recv().await {
        output.write_all(&line).await?;
        if lines.is_empty() {
            output.flush().await?;
        }
    }
    output.flush().await
}
