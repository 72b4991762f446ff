//! Fills saved values and secrets into a step's text.

use sendonce_core::step::desktop::{Describing, ElementRef, Text};
use sendonce_core::{Error, Result, text};

use super::Run;
use crate::keys::Key;

impl Run<'_> {
    /// `saved` says how a sensor's value is written into the text.
    pub(super) fn expand(&self, text: &Text, app: &str, saved: fn(&str) -> String) -> Result<String> {
        let part = |part: &Text| match part {
            Text::Known(template) => template.expand(|name| self.secret(name, app)),
            Text::Saved { saved: name } => {
                Ok(self.done.memory.saved.get(name).map(|value| saved(value)).unwrap_or_default())
            }
            Text::Joined(_) => self.expand(part, app, saved),
        };
        text.parts().into_iter().map(part).collect()
    }

    /// The reference with saved values in place.
    pub(super) fn describe(&self, element: &ElementRef) -> Result<ElementRef> {
        let mut element = element.clone();
        for (key, text) in std::mem::take(&mut element.later) {
            let text = self.expand(&text, "", str::to_owned)?;
            if text.trim().is_empty() {
                let message = "a saved value is empty, and so describes no element";
                return Err(Error::new("target_not_found", message, "Check the sensor that saves it."));
            }
            *match key {
                Describing::Title => &mut element.title,
                Describing::TitleContains => &mut element.title_contains,
                Describing::Value => &mut element.value,
            } = Some(text);
        }
        Ok(element)
    }

    fn secret(&self, name: &str, app: &str) -> Result<String> {
        let place = format!("desktop:{app}");
        let is_here = |given: &String| crate::desk::is_same_name(given, &place);
        if !self.terms.policy.secrets.get(name).is_some_and(|places| places.iter().any(is_here)) {
            let option = format!("{name}={place}");
            let hint = format!("To permit it: sendonce policy add --secret {} --key PRIVATE_KEY", text::shell(&option));
            return Err(Error::new("secret_refused", format!("the secret {name} may not go to {place}"), hint));
        }
        // A value that redaction would not hide is not used, and neither is one whose keys would leave the field.
        let stays = |value: &String| Key::typing(value).is_ok() && !value.contains(['\t', '\n']);
        std::env::var(name).ok().filter(|value| (self.terms.redact)(value) != *value && stays(value)).ok_or_else(|| {
            let message = format!("the host's environment has no {name} of one line and at least 4 bytes");
            Error::new("secret_missing", message, format!("Set {name} where sendonce runs."))
        })
    }
}

pub fn not_a_password_field() -> Error {
    Error::new("secret_refused", "a secret goes only into a password field", "Aim the step at the password field.")
}
