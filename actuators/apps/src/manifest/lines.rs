//! Finds where in a YAML text a value stands.

use saphyr_parser::{Event, Parser};

/// The line of the value at a path of keys and indexes, or of the nearest one that holds it.
pub fn line_of(source: &str, path: &[String]) -> usize {
    // For each open collection: whether it is a mapping, how many nodes it has had, and its latest key or index.
    let mut open: Vec<(bool, usize, String)> = Vec::new();
    let (mut line, mut depth) = (1, 0);
    for (event, span) in Parser::new_from_str(source).map_while(Result::ok) {
        let text = match &event {
            Event::Scalar(text, ..) => &**text,
            Event::Alias(_) | Event::MappingStart(..) | Event::SequenceStart(..) => "",
            Event::MappingEnd | Event::SequenceEnd => {
                open.pop();
                continue;
            }
            _ => continue,
        };
        match open.last_mut() {
            Some((true, seen, key)) if *seen % 2 == 0 => (*key, *seen) = (text.into(), *seen + 1),
            Some((true, seen, _)) => *seen += 1,
            Some((false, seen, index)) => (*index, *seen) = (seen.to_string(), *seen + 1),
            None => {}
        }
        let shared = open.iter().zip(path).take_while(|((.., at), step)| at == *step).count();
        if shared > depth {
            (line, depth) = (span.start.line(), shared);
        }
        if matches!(event, Event::MappingStart(..) | Event::SequenceStart(..)) {
            open.push((matches!(event, Event::MappingStart(..)), 0, String::new()));
        }
    }
    line
}
