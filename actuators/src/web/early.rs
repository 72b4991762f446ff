//! Writes that come before the last step. Each is stopped, and is the likely cause if a step then fails.

use sendonce_core::{Error, text};

use super::{Session, Write};

pub const EARLY: &str = "not from the last step";
/// The fields by which sites with one address for all their forms tell them apart.
const SELECTORS: [&str; 7] = ["do", "action", "act", "op", "cmd", "task", "_action"];

impl Session {
    pub async fn stopping_writes<T>(&self, work: impl Future<Output = T>) -> T {
        let stop = async {
            loop {
                self.stop_early(self.write().await);
            }
        };
        tokio::select! { biased; never = stop => never, done = work => done }
    }

    pub(crate) fn stop_early(&self, write: Write) {
        let form = SELECTORS.iter().find_map(|field| write.request.as_form(field));
        *self.early_form.lock() = form.map(|form| form.to_string());
        write.stop(EARLY);
    }

    /// A step that fails after a write was stopped most likely needed that write, as with a login.
    pub(crate) fn blame(&self, error: Error) -> Error {
        if let Some(change) = self.filter.stages().change() {
            return change;
        }
        let has_its_own_cause = matches!(&*error.code, "target_ambiguous" | "target_unsuitable" | "bad_value")
            || error.code.starts_with("secret_");
        let Some(stopped) = self.filter.last_stopped(EARLY).filter(|_| !has_its_own_cause) else { return error };
        let hint = how_to_pass(self.early_form.lock().as_ref().unwrap_or(&stopped));
        match &*error.code {
            "write_stopped" => Error::new("early_write", format!("{stopped} writes, and only the last step may"), hint),
            _ => Error { message: format!("{}; before that, {stopped} was stopped", error.message), hint, ..error },
        }
    }
}

/// The rule to add for a stopped request that is no effect.
pub(super) fn how_to_pass(capability: &str) -> String {
    let add = |pattern: &str| {
        format!("sendonce policy add --rule {} --key PRIVATE_KEY", text::shell(&format!("read {pattern}")))
    };
    match capability.split_once('#') {
        Some((place, _)) if place.starts_with("graphql:query:") => {
            format!("If that address is a GraphQL server, let its queries pass: {}", add(&format!("{place}#*")))
        }
        _ => format!(
            "If no such request is an effect, as with a login: {} (for a wizard's earlier page, `stage` in place of `read`)",
            add(capability)
        ),
    }
}
