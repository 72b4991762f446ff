//! The report as a CSV table, one row for each effect.

use std::io::{self, Write};

use sendonce_core::text;
use sendonce_core::verify::Verification;

use super::story::{Stories, Told};

const COLUMNS: [&str; 12] = [
    "id",
    "outcome",
    "purpose",
    "request",
    "status",
    "asked_by",
    "authority",
    "sent_at",
    "finding",
    "erased",
    "receipt",
    "pack",
];

pub fn write(verification: &Verification, stories: &Stories, out: &mut dyn Write) -> io::Result<()> {
    fn optional(value: Option<impl ToString>) -> String {
        value.map(|value| value.to_string()).unwrap_or_default()
    }
    let mut table = csv::Writer::from_writer(out);
    table.write_record(COLUMNS)?;
    for Told { effect, story } in stories.told(verification) {
        let row: [String; COLUMNS.len()] = [
            effect.id.to_string(),
            effect.standing(),
            story.purpose,
            story.request,
            optional(story.status),
            effect.asked_by.clone(),
            effect.basis(),
            optional(effect.sent_at),
            optional(effect.finding.as_ref()),
            effect.erased.to_string(),
            optional(effect.receipt),
            verification.verdict.to_string(),
        ];
        table.write_record(row.iter().map(|cell| inert(cell)))?;
    }
    table.flush()
}

/// A spreadsheet runs a cell that starts like a formula. Where it splits at semicolons, a cell can start after any of them.
fn inert(cell: &str) -> String {
    let guard = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
        format!("{}{part}", if is_formula { "'" } else { "" })
    };
    text::visible(cell).split(';').map(guard).collect::<Vec<_>>().join(";")
}
