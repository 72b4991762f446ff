//! Text from an agent or a page cannot pose as a line of a statement.

use proptest::prelude::*;
use sendonce_core::evidence::Rehearsal;
use sendonce_core::request::{Field, Place, Request};
use sendonce_core::statement::{self, Act, Member, Terms};

use crate::book::Book;

const HOSTILE: &str = "(\n|\r|\u{85}|\u{2028}|\u{202e}|\u{2066}|\u{200b}|\u{1b}\\[2K|\u{8}|\"|\\\\|a| |\
                       \nExpires: 2099-01-01T00:00:00Z|\nNonce: 0{32}|\nReason: \"x\"){1,6}";

fn grant_with(text: &str, book: &Book, terms: Terms) -> String {
    let places =
        [Place::Query, Place::Header, Place::Form, Place::Json, Place::File, Place::Body, Place::Step, Place::Shown];
    let fields = places.map(|place| Field { spelling: Some(text.into()), ..Field::new(place, text, text) }).into();
    let request = Request { namespace: "http".into(), action: text.into(), scope: text.into(), fields, also: vec![] };
    let mut rehearsal = Rehearsal::new(text.into(), request);
    rehearsal.vary.push(text.into());
    rehearsal.facts.insert(text.into(), text.into());
    rehearsal.stages.push(rehearsal.request.clone());
    rehearsal.seen_too = rehearsal.request.fields.clone();
    let one = Member { rehearsal, ..book.member() };
    let mut other = one.clone();
    other.rehearsal.purpose.push('!');
    statement::grant(&book.shared, &one.id, one.record, &one.rehearsal, terms)
        + &statement::batch(&book.shared, &[one, other], terms)
}

fn is_plain(statement: &str) -> bool {
    statement.chars().all(|c| c == '\n' || c == ' ' || c.is_ascii_graphic())
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn no_text_adds_a_line_or_a_control_character_or_changes_the_terms(text in HOSTILE) {
        let book = Book::new(1);
        let terms = Terms { expires: book.now, nonce: [7; 16] };
        let grant = grant_with(&text, &book, terms);
        prop_assert!(is_plain(&grant), "{:?}", grant);
        prop_assert_eq!(grant.lines().count(), grant_with("plain", &book, terms).lines().count());
        prop_assert_eq!(Terms::of(&grant), Ok(terms));

        let denial = Act::Deny.statement(&book.shared, &book.id, &text);
        prop_assert!(is_plain(&denial), "{:?}", denial);
        prop_assert_eq!(statement::reason(&denial), Some(text));
    }
}
