//! A cookie or authorization value typed into an `http` step is never stored: it becomes a secret of this process.

use sendonce_core::step::Step;
use sendonce_core::template::Template;
use sendonce_core::{Error, Result};
use sendonce_ledger::Ledger;

use super::Web;
use super::http_step::destination;
use crate::secrets::Secrets;

const PREFIX: &str = "typed-";
const CREDENTIALS: [&str; 3] = ["authorization", "proxy-authorization", "cookie"];
const MOST_REMEMBERED: usize = 4096;

impl Web {
    /// Replaces each such value with a name that only the same value gets.
    pub fn withhold_credentials<'a>(
        &self,
        steps: impl IntoIterator<Item = &'a mut Step>,
        ledger: &Ledger,
    ) -> Result<()> {
        for step in steps {
            let Step::Http(step) = step else { continue };
            let is_typed = |(header, template): (&String, &Template)| {
                CREDENTIALS.iter().any(|name| header.eq_ignore_ascii_case(name)) && !template.has_secret()
            };
            if !step.headers.iter().any(is_typed) {
                continue;
            }
            let origin = destination(step)?.origin().ascii_serialization();
            for (_, template) in step.headers.iter_mut().filter(|(header, template)| is_typed((header, template))) {
                let typed = template.plain()?;
                // Without its scheme, the value is also found where a server echoes only the token.
                let has_scheme =
                    |(scheme, token): &(&str, &str)| scheme.chars().all(char::is_alphabetic) && token.len() >= 8;
                let token = typed.split_once(' ').filter(has_scheme).map_or(&*typed, |(_, token)| token);
                let name = format!("{PREFIX}{:.12}", ledger.fingerprint(&(&origin, token)).to_string());
                *template = Template::try_from(format!("{}${{secret:{name}}}", &typed[..typed.len() - token.len()]))?;

                let mut known = self.0.credentials.lock();
                if known.len() >= MOST_REMEMBERED && !known.contains_key(&name) {
                    known.clear();
                }
                known
                    .entry(name.clone())
                    .or_insert_with(|| Secrets::new([(name, vec![origin.clone()], Some(token.into()))]));
            }
        }
        Ok(())
    }

    /// The credentials that were withheld from these steps.
    pub(super) fn credentials_for<'a>(&self, steps: impl Iterator<Item = &'a Step>) -> Result<Vec<Secrets>> {
        let headers =
            steps.filter_map(|step| if let Step::Http(step) = step { Some(step.headers.values()) } else { None });
        let names = headers.flatten().flat_map(Template::secrets).filter(|name| name.starts_with(PREFIX));
        let forgotten = || {
            let hint = "Use `sendonce run` with the effect's file, or name the value as ${secret:NAME}.";
            Error::new("secret_missing", "a cookie or authorization value typed into the effect is not stored", hint)
        };
        names.map(|name| self.0.credentials.lock().get(name).cloned().ok_or_else(forgotten)).collect()
    }
}
