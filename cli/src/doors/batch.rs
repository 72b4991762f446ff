//! JSON-RPC batches: an array of messages, whose answers go back as one array.

use sendonce_core::{Error, Result};
use serde_json::value::RawValue;
use tokio::sync::mpsc;

/// Their answers are all held until the last has come.
const MOST_MESSAGES: usize = 1000;

/// The messages of a batch. `None` for any other line, and for an empty array.
pub fn split(line: &[u8]) -> Option<Result<Vec<Vec<u8>>>> {
    let messages: Vec<&RawValue> = serde_json::from_slice(line).ok()?;
    if messages.len() > MOST_MESSAGES {
        let message = format!("the batch has over {MOST_MESSAGES} messages");
        return Some(Err(Error::new("bad_message_size", message, "Send several.")));
    }
    (!messages.is_empty()).then(|| Ok(messages.into_iter().map(|message| message.get().into()).collect()))
}

/// Where to put a batch's answers, with room for all. They are sent once every copy of it is dropped.
pub fn gather(answers: mpsc::Sender<Vec<u8>>) -> mpsc::Sender<Vec<u8>> {
    let (sender, mut lines) = mpsc::channel::<Vec<u8>>(MOST_MESSAGES);
    tokio::spawn(async move {
        let mut array = Vec::new();
        while let Some(line) = lines.recv().await {
            array.push(if array.is_empty() { b'[' } else { b',' });
            array.extend_from_slice(line.trim_ascii_end());
        }
        // A batch of notifications has no answer at all.
        if !array.is_empty() {
            array.extend_from_slice(b"]\n");
            let _ = answers.send(array).await;
        }
    });
    sender
}
