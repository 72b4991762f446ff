//! What can go wrong between the host and a page.

use sendonce_core::Error;
use sendonce_core::node::Node;

/// The document went away under a call. Looking is tried again; acting never is.
pub const PAGE_CHANGED: &str = "page_changed";
pub const UNRESPONSIVE: &str = "page_unresponsive";
pub const STALE: &str = "target_stale";

pub fn page_changed() -> Error {
    Error::new(PAGE_CHANGED, "the page was replaced during the step", "Run it again.").retryable()
}

pub fn exited() -> Error {
    Error::new("browser_exited", "Chromium has exited", "Run it again; `sendonce doctor` checks the set-up.")
        .retryable()
}

pub fn crashed() -> Error {
    Error::new("page_crashed", "the page crashed", "Open it again, and check that the machine has free memory.")
}

pub fn no_tab() -> Error {
    Error::new("tab_closed", "every tab is closed", "Open a page with an `open` step.")
}

pub fn unresponsive() -> Error {
    let hint = "It is waiting for a server or a held write, or a script is stuck. Try again later.";
    Error::new(UNRESPONSIVE, "the page gave no answer in time", hint).retryable()
}

pub fn protocol(message: &str) -> Error {
    const GONE: &[&str] = &[
        "with given id",
        "does not belong to the",
        "context with specified id",
        "uniqueContextId not found",
        "context was destroyed",
        "navigated or closed",
        "with the given id was not found",
        "with the given frameId is not found",
        "Not attached to an active page",
    ];
    if GONE.iter().any(|sign| message.contains(sign)) {
        return page_changed();
    }
    Error::new("browser_error", format!("Chromium refused a command: {message}"), "Run it again.")
}

pub fn disk(error: std::io::Error) -> Error {
    let hint = "Check that the temporary folder (TMPDIR) is writable and has room.";
    Error::new("browser_error", format!("cannot use Chromium's temporary files: {error}"), hint)
}

/// Why the page script would not act on an element. The message reads on from that element's description.
pub fn refusal(code: &str, reason: &str, culprits: &[Node]) -> Error {
    let (hint, passes) = match code {
        STALE => ("Observe the page again, and use a reference from that.", true),
        "target_obscured" => ("Add a step that closes what is in the way.", true),
        "target_disabled" => ("Add the steps that enable it.", true),
        "target_unfocusable" => ("Target the field itself, or close what takes the focus from it.", true),
        "target_not_found" => ("Use the label or value of an option that is there.", true),
        "target_ambiguous" => ("Use the option's value.", false),
        "target_unsuitable" => ("Use the step that suits the element, or another target.", false),
        "secret_refused" => ("A secret goes only into an input of type password, on the secret's own origin.", false),
        "bad_value" => ("Give a value that the field takes. Dates are written 2027-01-31, and times 13:05.", false),
        "bad_target" => ("Correct the selector, or use a role and a name.", false),
        _ => ("Install a current Chromium, or set SENDONCE_CHROMIUM to one.", false),
    };
    let culprits: Vec<_> = culprits.iter().map(Node::to_string).collect();
    Error { retryable: passes, ..Error::new(code, format!("{reason} {}", culprits.join(", ")).trim_end(), hint) }
}
