//! `http.read`: a request that is no effect.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use sendonce_actuators::web::Session;
use sendonce_core::step::{HttpStep, Step};
use sendonce_core::template::Template;
use sendonce_core::{Error, Result};
use sendonce_ledger::{Answer, cancelled};
use serde::{Deserialize, Serialize};

use crate::ops::operation;

/// GETs a URL, if policy calls that a read. Redirects are not followed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Read {
    pub url: String,
    /// A value may hold `${secret:NAME}`.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

operation!(Read, "http.read", Agents, async |Read { url, headers }, call| -> Answer {
    let headers = headers.into_iter().map(|(name, value)| Ok((name, Template::try_from(value)?)));
    let headers = headers.collect::<Result<_>>()?;
    let step = HttpStep { method: None, url: url.try_into()?, headers, json: None, form: None, body: None };
    Step::check_all(&[Step::Http(step.clone())])?;
    let session = Session::new(&call.host.web, &call.host.ledger, &[])?;
    let read = call.cancel.run_until_cancelled(session.stopping_writes(session.request(&step)));
    match read.await.ok_or_else(cancelled)? {
        Ok(response) => Ok(response.for_the_record().into()),
        Err(error) if error.code == "write_stopped" => {
            let hint = "Send it as an `http` step with `effect.run`.";
            Err(Error::new("not_a_read", "the policy takes this request for a write", hint))
        }
        Err(error) => Err(session.filter.means.secrets.redact_error(error)),
    }
});
