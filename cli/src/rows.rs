//! A spreadsheet's rows as parameters. Every value keeps its text.

use std::collections::BTreeSet;

use sendonce_core::spec::Parameters;
use sendonce_core::{Error, Result, text};

pub const LARGEST_FILE: usize = 64 << 20;
/// The header is looked for this far down, below any title.
const TOP: usize = 20;
/// What the row under a table is called, in lower case.
const TOTALS: [&str; 8] = ["total", "totals", "grand total", "subtotal", "sum", "summe", "gesamt", "合計"];

pub struct Row {
    pub line: usize,
    pub values: Parameters,
}

/// A row as it stands in the file.
struct Record<'a> {
    line: usize,
    text: &'a str,
    cells: csv::StringRecord,
}

/// `needed` are the columns that the effect uses. The header is the first row that has them all.
pub fn read(source: &str, needed: &BTreeSet<String>) -> Result<Vec<Row>> {
    let source = source.replace("\r\n", "\n").replace('\r', "\n");
    let lacks = |row: &Record| needed.iter().filter(|name| row.columns(name).is_empty()).collect::<Vec<_>>();
    let tops = b",;\t".iter().flat_map(|&by| records(&source, by).take(TOP).map(move |row| (by, row)));
    let best = tops.min_by_key(|(_, row)| (lacks(row).len(), row.line, std::cmp::Reverse(row.cells.len())));
    let (delimiter, header) = best.ok_or_else(|| refuse("the file is empty", "Add a header and rows."))?;
    let column = |name| match header.columns(name)[..] {
        [at] => Ok((name, at)),
        [] => {
            let found = header.cells.iter().map(text::quote).collect::<Vec<_>>().join(", ");
            let message =
                format!("no column is named {}; the nearest to a header is {}", text::quote(name), text::clip(&found));
            Err(refuse(message, "Rename the column, or pass --param."))
        }
        _ => Err(refuse(format!("two columns are named {}", text::quote(name)), "Rename one.")),
    };
    let columns = needed.iter().map(String::as_str).map(column).collect::<Result<Vec<_>>>()?;
    // In `a, b, c` the space belongs to the separator.
    let is_spaced = header.cells.iter().skip(1).all(|name| name.starts_with(' '));
    let mut below = records(&source, delimiter).filter(|row| row.line > header.line).peekable();
    let mut rows = Vec::new();
    while let Some(row) = below.next() {
        row.check(&header, below.peek().is_none()).map_err(|error| error.at(format!("line {}", row.line)))?;
        let value =
            |at: usize| row.cells[at].strip_prefix(' ').filter(|_| is_spaced && at > 0).unwrap_or(&row.cells[at]);
        rows.push(Row {
            line: row.line,
            values: columns.iter().map(|&(name, at)| (name.into(), value(at).into())).collect(),
        });
    }
    if rows.is_empty() {
        Err(refuse("there is no row under the header", "Add one row for each effect."))
    } else {
        Ok(rows)
    }
}

/// The rows that are not empty.
fn records(source: &str, delimiter: u8) -> impl Iterator<Item = Record<'_>> {
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(source.as_bytes());
    let (mut start, mut line) = (0, 1);
    let next = move || {
        let mut cells = csv::StringRecord::new();
        reader.read_record(&mut cells).expect("a flexible reader of text in memory cannot fail").then_some(())?;
        // The reader's own count of lines is off after empty ones.
        let whole = &source[start..reader.position().byte() as usize];
        let text = whole.trim_start_matches('\n');
        let record = Record { line: line + whole.len() - text.len(), text, cells };
        (start, line) = (start + whole.len(), line + whole.matches('\n').count());
        Some(record)
    };
    std::iter::from_fn(next).filter(|row| row.width() > 0)
}

impl Record<'_> {
    /// Where it has this name. Letter case counts only if some cell has the very name.
    fn columns(&self, name: &str) -> Vec<usize> {
        let has =
            |is_it: &dyn Fn(&str) -> bool| (0..self.cells.len()).filter(|at| is_it(self.cells[*at].trim())).collect();
        let exact: Vec<usize> = has(&|cell| cell == name);
        if exact.is_empty() { has(&|cell| cell.to_lowercase() == name.to_lowercase()) } else { exact }
    }

    /// The number of cells up to the last that is not empty.
    fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|at| !self.cells[*at].trim().is_empty()).map_or(0, |last| last + 1)
    }

    fn check(&self, header: &Self, is_last: bool) -> Result<()> {
        let (cells, width) = (|| self.cells.iter().map(str::trim), header.width());
        let runs_on =
            |cell: &str| cell.contains('\n') && !self.text.contains(&format!("\"{}\"", cell.replace('"', "\"\"")));
        let label = cells().find(|cell| !cell.is_empty()).unwrap_or_default().trim_end_matches(':').to_lowercase();
        let has_gaps = cells().take(width).any(str::is_empty);
        let (why, hint): (String, _) = if self.cells.iter().any(runs_on) {
            ("a quote is not closed".into(), "Close it, and double any quote inside a value.")
        } else if self.cells.iter().any(|cell| cell.starts_with(" \"") && !self.text.contains("\" \"\"")) {
            ("a space stands before a quoted value".into(), "Take out the space.")
        } else if self.cells.len() < width || self.width() > width {
            let hint = "Put quotes around a value that holds the separator, and take out any row that is no effect.";
            (format!("it has {} values, and the header has {width}", self.cells.len()), hint)
        } else if cells().take(width).eq(header.cells.iter().map(str::trim).take(width)) {
            ("it repeats the header".into(), "Take out the row.")
        } else if TOTALS.contains(&&*label) && (is_last || has_gaps) {
            ("it looks like a total".into(), "Take out the row. If it is an effect, put another column first.")
        } else {
            return Ok(());
        };
        Err(refuse(why, hint))
    }
}

fn refuse(message: impl Into<String>, hint: &str) -> Error {
    Error::new("bad_rows", message, hint)
}
