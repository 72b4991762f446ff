//! A live page that has attached `sdk/appspace.js`.

use std::sync::Arc;

use schemars::JsonSchema;
use sendonce_actuators::live::Page;
use sendonce_core::effect::Stage;
use sendonce_core::id::EffectId;
use sendonce_core::node::shows_secret;
use sendonce_core::outcome::Outcome;
use sendonce_core::world::Sight;
use sendonce_core::{Error, Result, text};
use sendonce_ledger::Ledger;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::host::Call;

const MOST_STATE: usize = 4 << 20;
const LONGEST_NAME: usize = 200;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// As the page gives it.
    pub name: String,
    /// As the browser has it.
    pub origin: String,
}

impl std::fmt::Display for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", text::quote(&self.name), self.origin)
    }
}

/// All that a page hears of an effect.
#[derive(Serialize)]
struct Standing<'a> {
    id: &'a EffectId,
    state: Stage,
    outcome: Option<Outcome>,
}

pub struct App {
    page: Arc<Page>,
    pub identity: Identity,
}

impl App {
    pub async fn on(call: &Call, surface: &str) -> Result<Self> {
        let page = call.host.surfaces.page(call, surface)?;
        let url = page.context().url().await?;
        let origin = url::Url::parse(&url).map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        let mut app = Self { page, identity: Identity { name: String::new(), origin } };
        app.identity.name = match app.ask::<String>("name", ()).await {
            Ok(name) if (1..=LONGEST_NAME).contains(&name.len()) => name,
            Err(error) if error.code != "app_failed" => return Err(error),
            _ => {
                let hint = "The page must call `attach` from appspace.js with a short name. See docs/appspace.md.";
                return Err(Error::new("app_absent", "no app has attached on this page", hint));
            }
        };
        Ok(app)
    }

    pub async fn save(&self) -> Result<String> {
        let state: String = self.ask("save", ()).await?;
        if state.len() > MOST_STATE {
            return Err(Error::new("app_state_refused", "the app's state is over 4 MiB", "Have `save` give less."));
        }
        if shows_secret(&state) {
            return Err(Error::new("app_state_refused", "the app's state holds a secret", "Leave it out of `save`."));
        }
        Ok(state)
    }

    pub async fn load(&self, state: &str) -> Result<()> {
        self.ask("load", state).await
    }

    /// Tells the page how these effects stand in the ledger.
    pub async fn tell(&self, ledger: &Ledger, effects: &[EffectId]) -> Result<()> {
        let standing = |id| ledger.effect(id).map(|it| Standing { id, state: it.stage(), outcome: it.outcome() });
        self.ask("tell", effects.iter().map(standing).collect::<Result<Vec<_>>>()?).await
    }

    pub async fn sight(&self) -> Result<Sight> {
        self.page.aside(self.page.context().observe()).await.map(Sight::from)
    }

    /// The origin is checked inside the call, since the page may have moved on to one that must not get the state.
    async fn ask<T: DeserializeOwned>(&self, function: &str, argument: impl Serialize) -> Result<T> {
        let [origin, argument] = [serde_json::json!(self.identity.origin), serde_json::json!(argument)];
        let expression = format!("location.origin === {origin} && sendonceApp.{function}({argument})");
        let failed = |why: &str| Error::new("app_failed", format!("the app's `{function}`: {why}"), "Correct the app.");
        match self.page.aside(self.page.context().evaluate(&expression)).await {
            Ok(answer) => serde_json::from_value(answer).map_err(|_| failed("it gave the wrong kind of answer")),
            Err(error) if error.code == "script_failed" => Err(failed(&error.message)),
            Err(error) => Err(error),
        }
    }
}
