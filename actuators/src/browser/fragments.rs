//! Secrets that a page spreads over several elements, so that no one text holds enough to be redacted.

use std::borrow::Borrow;
use std::ops::RangeInclusive;

use crate::secrets::Secrets;

/// The name of a node that shows part of a secret.
pub const MASK: &str = "${secret:…}";

/// Each shortest run of neighbouring texts that holds a secret.
pub fn runs_with_secrets<T: Borrow<str>>(texts: &[T], secrets: &Secrets) -> Vec<RangeInclusive<usize>> {
    let holds = |run: &[T]| {
        let joined = run.concat();
        secrets.redact(&joined) != joined
    };
    let indices: Vec<_> = (0..texts.len()).collect();
    let (mut runs, mut from) = (Vec::new(), 0);
    while holds(&texts[from..]) {
        let last = from + indices[from..].partition_point(|last| !holds(&texts[from..=*last]));
        let first = from + indices[from..=last].partition_point(|first| holds(&texts[*first..=last])) - 1;
        runs.push(first..=last);
        from = first + 1;
    }
    runs
}

/// The indices of the texts that hold part of a secret whose rest is in their neighbours.
pub fn fragments(texts: &[&str], secrets: &Secrets) -> Vec<usize> {
    // Whole secrets go first, since one would hide a part of another in the same text.
    let texts: Vec<_> = texts.iter().map(|text| secrets.redact(text)).collect();
    runs_with_secrets(&texts, secrets).into_iter().filter(|run| run.start() < run.end()).flatten().collect()
}
