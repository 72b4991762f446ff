//! A spreadsheet's rows as parameters. Every value keeps its text.

use std::collections::BTreeSet;

use sendonce_core::spec::Parameters;
use sendonce_core::{Error, Result, text};

pub const LARGEST_FILE: usize = 64 << 20;
/// The header is looked for this far down, below any title.
const TOP: usize = 20;

pub struct Row {
    pub line: u64,
    pub values: Parameters,
}

/// `needed` are the columns that the effect uses. The header is the first row that has them all.
pub fn read(source: &str, needed: &BTreeSet<String>) -> Result<Vec<Row>> {
    let reader = |delimiter| {
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(source.as_bytes())
    };
    let lacks = |row: &csv::StringRecord| {
        needed.iter().filter(|name| !row.iter().any(|cell| cell.trim() == *name)).collect::<Vec<_>>()
    };
    let tops = b",;\t".iter().flat_map(|&delimiter| {
        reader(delimiter)
            .into_records()
            .take(TOP)
            .flatten()
            .enumerate()
            .map(move |(number, row)| (delimiter, number, row))
    });
    let best = tops.min_by_key(|(_, number, row)| (lacks(row).len(), *number, std::cmp::Reverse(row.len())));
    let (delimiter, number, header) = best.ok_or_else(|| refuse("the file is empty", "Add a header and rows."))?;
    if let [absent, ..] = lacks(&header)[..] {
        let found = text::clip(&header.iter().map(text::quote).collect::<Vec<_>>().join(", ")).into_owned();
        return Err(refuse(
            format!("no column is named {}; the nearest to a header is {found}", text::quote(absent)),
            "Rename the column, or pass --param.",
        ));
    }
    let names: Vec<&str> = header.iter().map(str::trim).collect();
    if let Some(twice) = needed.iter().find(|name| names.iter().filter(|other| other == name).count() > 1) {
        return Err(refuse(format!("two columns are named {}", text::quote(twice)), "Rename one."));
    }
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let (mut rows, mut counted, mut line) = (Vec::new(), 0, 1);
    for cells in reader(delimiter).into_records().skip(number + 1) {
        let cells = cells.map_err(|why| refuse(why.to_string(), "Save it again as CSV."))?;
        // The reader's own count of lines is off after empty ones, and with CRLF.
        let start = cells.position().map_or(counted, |position| position.byte() as usize);
        let start = source.len() - source[start..].trim_start_matches(['\r', '\n']).len();
        line += source[std::mem::replace(&mut counted, start)..start].matches('\n').count() as u64;
        if cells.iter().all(|cell| cell.trim().is_empty()) {
            continue;
        }
        if cells.len() < width || cells.iter().skip(header.len()).any(|cell| !cell.trim().is_empty()) {
            let message = format!("line {line} has {} values, and the header has {width}", cells.len());
            return Err(refuse(
                message,
                "Put quotes around a value that holds the separator, and take out any row that is no effect.",
            ));
        }
        let values = names.iter().zip(&cells).filter(|(name, _)| needed.contains(**name));
        rows.push(Row {
            line,
            values: values.map(|(name, cell)| ((*name).into(), cell.replace("\r\n", "\n"))).collect(),
        });
    }
    if rows.is_empty() {
        Err(refuse("there is no row under the header", "Add one row for each effect."))
    } else {
        Ok(rows)
    }
}

fn refuse(message: impl Into<String>, hint: &str) -> Error {
    Error::new("bad_rows", message, hint)
}
