//! The statement that approves one effect, or many at once.

use std::collections::HashMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::{Terms, footer};
use crate::evidence::Rehearsal;
use crate::id::{EffectId, RecordId};
use crate::request::{Field, Place, Request};
use crate::rules::Shared;
use crate::text::{quote, visible, word};

/// Past this, a table is no longer read across, and each effect gets lines of its own.
const MOST_COLUMNS: usize = 12;

/// One thing that an approver reads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub section: &'static str,
    /// Empty for a line that is only a value.
    pub label: String,
    pub value: String,
}

/// The request, and all else that a grant lets happen. Every part is safe to show on one line.
pub fn lines(rehearsal: &Rehearsal) -> Vec<Line> {
    let alone = |section, value: &dyn ToString| Line {
        section,
        label: String::new(),
        value: visible(&value.to_string()).into(),
    };
    let field = |section, field: &Field| {
        let may_differ = if field.varies(&rehearsal.vary) { " (may differ)" } else { "" };
        Line { section, label: field.label(), value: field.shown() + may_differ }
    };
    let request = |section, request: &Request| {
        let fields = request.fields.iter().filter(|it| it.place != Place::Shown).map(|it| field(section, it));
        [alone(section, request)].into_iter().chain(fields).collect::<Vec<_>>()
    };
    let shown = rehearsal.request.fields.iter().filter(|it| it.place == Place::Shown);
    let fact = |(name, fact): (&String, &String)| Line {
        section: "It rests on",
        label: word(name).into(),
        value: quote(fact),
    };
    (shown.map(|it| field("The site shows", it)))
        .chain(rehearsal.stages.iter().flat_map(|stage| request("First send, to prepare", stage)))
        .chain(request("Send this once", &rehearsal.request))
        .chain(rehearsal.vary.iter().map(|name| alone("These may differ when it is sent", &word(name))))
        .chain(rehearsal.seen_too.iter().map(|it| field("In another rehearsal they were", it)))
        .chain(rehearsal.follow_ups.iter().map(|it| alone("Then these may follow, once each, with any content", it)))
        .chain(rehearsal.facts.iter().map(fact))
        .collect()
}

fn write_lines<'a>(text: &mut String, lines: impl IntoIterator<Item = &'a Line>) {
    let mut section = "";
    for line in lines {
        if std::mem::replace(&mut section, line.section) != line.section {
            let _ = writeln!(text, "\n{section}:");
        }
        let _ = writeln!(text, "  {}{}{}", line.label, if line.label.is_empty() { "" } else { " = " }, line.value);
    }
}

fn closing(shared: &Shared, terms: Terms) -> String {
    format!("{}Expires: {}\nNonce: {}\n", footer(shared), terms.expires, hex::encode(terms.nonce))
}

pub fn grant(shared: &Shared, id: &EffectId, record: RecordId, rehearsal: &Rehearsal, terms: Terms) -> String {
    let mut text =
        format!("sendonce grant, version 1\n\nPurpose: {}\nEffect: {}\n", quote(&rehearsal.purpose), word(id.as_str()));
    write_lines(&mut text, &lines(rehearsal));
    text + &format!("\nRehearsal: {record}\n") + &closing(shared, terms)
}

/// One effect of a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub id: EffectId,
    pub record: RecordId,
    pub rehearsal: Rehearsal,
}

/// What is common stands once, with a column's number for what differs, and that follows as a table.
pub fn batch(shared: &Shared, members: &[Member], terms: Terms) -> String {
    let purpose =
        |member: &Member| Line { section: "Purpose", label: String::new(), value: quote(&member.rehearsal.purpose) };
    let rows: Vec<Vec<Line>> = members.iter().map(|it| [vec![purpose(it)], lines(&it.rehearsal)].concat()).collect();
    // Effects of one shape differ only in their values, so they can share a table.
    let (mut shapes, mut groups) = (HashMap::new(), Vec::<Vec<(&Member, &[Line])>>::new());
    for (member, row) in members.iter().zip(&rows) {
        let shape: Vec<_> = row.iter().map(|line| (line.section, &line.label)).collect();
        let group = *shapes.entry(shape).or_insert(groups.len());
        groups.resize_with(groups.len().max(group + 1), Vec::new);
        groups[group].push((member, row));
    }
    let mut text = format!("sendonce grant for {} effects, version 1\n", members.len());
    for group in &groups {
        let differs = |at: &usize| group.iter().any(|(_, row)| row[*at] != group[0].1[*at]);
        let columns: Vec<usize> = (0..group[0].1.len()).filter(differs).collect();
        if columns.len() > MOST_COLUMNS {
            group.chunks(1).for_each(|one| write_group(&mut text, one, &[]));
        } else {
            write_group(&mut text, group, &columns);
        }
    }
    let rehearsals = members.iter().fold(blake3::Hasher::new(), |mut all, member| all.update(&member.record.0).clone());
    text + &format!("\nRehearsals: {}\n", rehearsals.finalize()) + &closing(shared, terms)
}

fn write_group(text: &mut String, group: &[(&Member, &[Line])], columns: &[usize]) {
    let _ = match group {
        [(member, _)] => writeln!(text, "\n== For the effect {} ==", word(member.id.as_str())),
        _ => writeln!(text, "\n== For each of these {} effects ==", group.len()),
    };
    let mut common = group[0].1.to_vec();
    let mut table = vec![vec!["effect".to_owned()]];
    for (number, &at) in (1..).zip(columns) {
        common[at].value = format!("(column {number})");
        let name = if common[at].label.is_empty() { common[at].section } else { &common[at].label };
        table[0].push(format!("{number}: {name}"));
    }
    write_lines(text, &common);
    if group.len() == 1 {
        return;
    }
    for (member, row) in group {
        table.push(
            [word(member.id.as_str()).into()]
                .into_iter()
                .chain(columns.iter().map(|&at| row[at].value.clone()))
                .collect(),
        );
    }
    let width = |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(48);
    let widths: Vec<_> = (0..=columns.len()).map(width).collect();
    text.push('\n');
    for row in &table {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        let _ = writeln!(text, "  {}", cells.join(" | ").trim_end());
    }
}
