//! `vary: auto`: what differed between two rehearsals may differ again, unless it carries something that matters.

use crate::evidence::Rehearsal;
use crate::request::{Field, Place, Request};
use crate::{Error, Result, text};

/// The second rehearsal, with what differed from the first named in its `vary`. `typed` is what the steps entered.
pub fn between(first: Rehearsal, mut second: Rehearsal, typed: &[String]) -> Result<Rehearsal> {
    fn requests(rehearsal: &Rehearsal) -> impl Iterator<Item = &Request> {
        rehearsal.stages.iter().chain([&rehearsal.request])
    }
    let shown = second
        .request
        .fields
        .iter()
        .filter(|field| field.place == Place::Shown)
        .filter_map(|field| field.value.as_ref());
    let matters: Vec<&str> =
        typed.iter().chain(shown).map(|text| text.trim()).filter(|text| !text.is_empty()).collect();
    let fields = || requests(&first).chain(requests(&second)).flat_map(|request| &request.fields);
    let (mut vary, mut seen_too) = (second.vary.clone(), Vec::new());
    for (one, other) in requests(&first).zip(requests(&second)) {
        for (was, now) in one.fields.iter().zip(&other.fields).take_while(|(was, now)| was.is_named_as(now)) {
            if was == now || was.varies(&second.vary) {
                continue;
            }
            // A name in `vary` frees every field of that name, in every request.
            let name = [was.name.clone()];
            let carries = |field: &Field| field.varies(&name) && matters.iter().any(|text| holds(field, text));
            if was.place > Place::Json || was.name.is_empty() || was.overrides_the_method() || fields().any(carries) {
                let why =
                    format!("{} was {} and then {}", was.label(), text::clip(&was.shown()), text::clip(&now.shown()));
                return Err(cannot_vary(&format!("{why}, and it holds what was typed, shown or uploaded")));
            }
            if !vary.contains(&was.name) {
                vary.push(was.name.clone());
            }
            seen_too.push(was.clone());
        }
        if let Some(difference) = one.difference(other, &vary) {
            return Err(cannot_vary(&format!(
                "{} was {} and then {}",
                difference.what,
                text::clip(&difference.was),
                text::clip(&difference.now)
            )));
        }
    }
    if first.stages.len() != second.stages.len() {
        return Err(cannot_vary("the number of preparing writes differs"));
    }
    (second.vary, second.seen_too) = (vary, seen_too);
    Ok(second)
}

/// Whether the text stands in the field as a whole, and not by chance inside a random token.
fn holds(field: &Field, text: &str) -> bool {
    let value = field.value.as_deref().unwrap_or_default();
    let decoded = percent_encoding::percent_decode_str(value).decode_utf8_lossy().replace('+', " ");
    let unquoted = serde_json::from_str::<String>(value).unwrap_or_default();
    [value, &decoded, &unquoted].into_iter().any(|value| {
        value.match_indices(text).any(|(at, _)| {
            let is_word = |c: char| c.is_alphanumeric();
            text.len() >= 6 || !(value[..at].ends_with(is_word) || value[at + text.len()..].starts_with(is_word))
        })
    })
}

fn cannot_vary(why: &str) -> Error {
    let hint = "If that may really differ when it is sent, name it in `vary` yourself. The approver will see it.";
    Error::new("cannot_vary", format!("two rehearsals disagree: {why}"), hint)
}
