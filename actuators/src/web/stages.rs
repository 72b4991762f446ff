//! The writes that prepare an effect, such as a wizard's earlier pages. A commit lets through only those that were signed.

use sendonce_core::request::{Difference, Request};
use sendonce_core::{Error, Result};

use super::write::stopped;

const MOST: usize = 32;

#[derive(Default)]
pub struct Stages {
    /// Each different one that has passed, in order.
    pub passed: Vec<Request>,
    /// The only ones that may pass, and what may vary in them.
    signed: Option<(Vec<Request>, Vec<String>)>,
    changed: Option<Difference>,
}

impl Stages {
    pub fn only(signed: Vec<Request>, vary: Vec<String>) -> Self {
        Self { signed: Some((signed, vary)), ..Self::default() }
    }

    pub fn admit(&mut self, request: &Request) -> Result<()> {
        if let Some((signed, vary)) = &self.signed
            && signed.iter().all(|signed| signed.difference(request, vary).is_some())
        {
            let nearest =
                signed.iter().skip(self.passed.len()).chain(signed).find(|signed| signed.same_endpoint(request));
            self.changed = self.changed.take().or_else(|| nearest?.difference(request, vary));
            return Err(stopped("it is not among the preparing writes that were rehearsed"));
        }
        if !self.passed.contains(request) {
            if self.passed.len() == MOST {
                return Err(stopped("an effect may have 32 preparing writes at most"));
            }
            self.passed.push(request.clone());
        }
        Ok(())
    }

    /// How a preparing write that was stopped differed from the signed one.
    pub fn change(&self) -> Option<Error> {
        self.changed.clone().map(Into::into)
    }

    /// A signed one that has not passed, without which the effect's write could mean something else.
    pub fn missing(&self) -> Option<Error> {
        let (signed, vary) = self.signed.as_ref()?;
        let absent =
            signed.iter().find(|signed| self.passed.iter().all(|passed| signed.difference(passed, vary).is_some()))?;
        let difference =
            || Difference { what: "a preparing write".into(), was: absent.to_string(), now: "absent".into() };
        Some(self.change().unwrap_or_else(|| difference().into()))
    }
}
