//! `vary: auto`: what differed between two rehearsals may differ again, unless it carries something that matters.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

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
    let matters: Vec<String> = typed.iter().chain(shown).flat_map(|text| spellings(text)).collect();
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

/// The text, and if it is an amount, that as a page may send it: bare, without trailing zeros, or in cents.
fn spellings(text: &str) -> Vec<String> {
    let amount = text.trim_matches(|c: char| !c.is_ascii_digit());
    let is_amount = text.chars().filter(|c| c.is_alphabetic()).count() <= 3
        && amount.chars().all(|c| c.is_ascii_digit() || ".,".contains(c));
    let mut all = vec![text.trim().to_owned()];
    if let Some((whole, part)) = amount.rsplit_once(['.', ',']).filter(|_| is_amount) {
        let whole = whole.replace(['.', ','], "");
        let shortest = format!("{whole}.{}", part.trim_end_matches('0')).trim_end_matches('.').into();
        all.extend([format!("{whole}.{part}"), format!("{whole}{part}"), shortest]);
    }
    all.extend(is_amount.then(|| amount.into()));
    all.retain(|text| !text.is_empty());
    all
}

/// Whether the text stands in the field as a whole, and not by chance inside a random token.
fn holds(field: &Field, text: &str) -> bool {
    let value = field.value.as_deref().unwrap_or_default();
    let decoded = percent_encoding::percent_decode_str(value).decode_utf8_lossy().replace('+', " ");
    let unquoted = serde_json::from_str::<String>(value).unwrap_or_default();
    // As in a signed token, whose parts are base64.
    let parts = value.split(|c: char| !c.is_ascii_alphanumeric() && !"+/-_".contains(c));
    let unpacked =
        |part: &str| String::from_utf8(STANDARD_NO_PAD.decode(part.replace('-', "+").replace('_', "/")).ok()?).ok();
    [value.into(), decoded, unquoted].into_iter().chain(parts.filter_map(unpacked)).any(|value: String| {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// A form with one field, on a page that showed this total.
    fn rehearsal(total: &str, state: &str) -> Rehearsal {
        let fields = vec![Field::new(Place::Shown, "Total", total), Field::new(Place::Form, "state", state)];
        let (namespace, action, scope) = ("http".into(), "POST".into(), "https://shop.test/pay".into());
        Rehearsal::new(String::new(), Request { namespace, action, scope, fields, also: Vec::new() })
    }

    #[test]
    fn only_what_holds_nothing_typed_or_shown_may_vary() {
        let vary = |state: &str| {
            let both = [1, 2].map(|load| rehearsal("€1,250.50", &format!("{state}:a{load}")));
            between(both[0].clone(), both[1].clone(), &["Acme Homes".into(), "120.00".into()]).map(|it| it.vary)
        };
        assert_eq!(vary("f120e9").unwrap(), ["state"]);
        let packed = STANDARD_NO_PAD.encode(r#"{"to":"Acme Homes"}"#);
        for state in ["120.00", r#"{"amount":120}"#, "12000", "Acme%20Homes", &packed, "1250.5", "125050"] {
            assert_eq!(vary(state).unwrap_err().code, "cannot_vary", "{state}");
        }
        assert_eq!(between(rehearsal("1", "a"), rehearsal("2", "a"), &[]).unwrap_err().code, "cannot_vary");
    }
}
