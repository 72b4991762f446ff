//! Cuts what a page says down to the room that an answer has for it.

use std::collections::VecDeque;

use sendonce_core::text::clip_to;
use serde::Serialize;

/// Bytes of JSON for one text.
pub const TEXT_ROOM: usize = 200;

fn weight(value: &impl Serialize) -> usize {
    serde_json::to_string(value).map_or(0, |json| json.len())
}

/// Takes from the front what fits in `room` bytes of JSON, and at least one.
pub fn fitting<T: Serialize>(queue: &mut VecDeque<T>, room: usize) -> Vec<T> {
    let mut used = 0;
    let fit = queue.iter().take_while(|item| {
        used += weight(item) + 1;
        used <= room
    });
    let count = fit.count().max(1).min(queue.len());
    queue.drain(..count).collect()
}

/// The text, cut to take at most `room` bytes of JSON.
pub fn within(text: &str, room: usize) -> String {
    let mut used = 0;
    let fit = text.chars().take_while(|c| {
        used += weight(c) - 2;
        used <= room
    });
    clip_to(text, fit.count())
}

pub fn short(text: &str) -> String {
    within(text, TEXT_ROOM)
}
