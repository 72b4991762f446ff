//! From what came of a write to its outcome, with the reason where that is not success.

use sendonce_core::Error;
use sendonce_core::evidence::{Report, Response};
use sendonce_core::expect::Findings;
use sendonce_core::outcome::Outcome;
use sendonce_ledger::{Ending, unknown};

/// For a write that was answered. `direct` says that no page stands between the caller and the answer.
pub fn ending(response: &Response, findings: Option<&Findings>, direct: bool, trouble: Option<Error>) -> Ending {
    let status = response.status;
    let look = "It will not be sent again. Look at the server to see what happened.";
    let outcome = Outcome::of(response, findings, direct);
    let because =
        |why: &str, hint| Some(Error::new(&outcome.to_string(), format!("the server answered {status}{why}"), hint));
    let (outcome, error) = match outcome {
        Outcome::Confirmed if trouble.is_some() => (Outcome::Ambiguous, trouble),
        Outcome::Confirmed => (outcome, None),
        Outcome::OutcomeUnknown => (outcome, Some(unknown(&format!("it answered {status}")))),
        Outcome::Contradicted => (outcome, because("", "Read `response`. A corrected effect needs a new id.")),
        Outcome::Ambiguous if status >= 400 => (outcome, because(", yet success was shown", look)),
        Outcome::Ambiguous if status >= 300 => (outcome, because(", asking for the write again elsewhere", look)),
        Outcome::Ambiguous => (outcome, because(" with `errors` in its body", look)),
        _ => match findings.map(unmet).filter(|all| !all.is_empty()) {
            Some(all) => (outcome, because(&format!(", but this did not hold: {all}"), look)),
            None => (outcome, because(", and no `expect` says what success is", look)),
        },
    };
    let report = Report { response: Some(response.clone().for_the_record()), error, ..Report::default() };
    Ending { outcome, report, screenshots: Vec::new() }
}

/// For a write that left, and got no answer.
pub fn lost(error: &Error) -> Ending {
    Ending::new(Outcome::OutcomeUnknown, Some(unknown(&error.message)))
}

/// The conditions that did not hold, as an effect file has them.
pub fn unmet(findings: &Findings) -> String {
    findings.failed().filter_map(|condition| serde_json::to_string(condition).ok()).collect::<Vec<_>>().join(", ")
}
