//! The table of operations. Every door calls these and nothing else.

pub mod app;
pub mod approval;
mod attachment;
pub mod desktop;
pub mod effect;
pub mod evidence;
pub mod machine;
mod notes;
mod params;
pub mod storage;
pub mod surface;
pub mod table;
pub mod world;

use schemars::JsonSchema;
use sendonce_core::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::attachment::Attachment;
use crate::host::Call;

/// An operation is the type of its parameters. That type's doc comments are its documentation.
pub trait Operation: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &'static str;
    const AUDIENCE: Audience;
    type Output: Serialize + DeserializeOwned + JsonSchema + Send;

    fn perform(self, call: &Call) -> impl Future<Output = Result<Self::Output>> + Send;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Audience {
    /// Offered at every door. It may not sign, loosen policy, or read a secret or one of the host's files.
    Agents,
    /// Only for commands that can open the ledger's folder themselves.
    Operators,
}

/// Makes a type an [`Operation`]: `operation!(Show, "effect.show", Agents, async |this, call| -> EffectView { … })`.
macro_rules! operation {
    ($type:ty, $name:literal, $audience:ident, async |$this:pat_param, $call:pat_param| -> $output:ty $body:block) => {
        impl $crate::ops::Operation for $type {
            const NAME: &'static str = $name;
            const AUDIENCE: $crate::ops::Audience = $crate::ops::Audience::$audience;
            type Output = $output;

            async fn perform(self, $call: &$crate::host::Call) -> sendonce_core::Result<$output> {
                let $this = self;
                $body
            }
        }
    };
}
pub(crate) use operation;

/// Puts a module's operations in the table.
macro_rules! entries {
    ($($type:ty),* $(,)?) => {
        pub fn entries() -> Vec<$crate::ops::table::Entry> {
            vec![$($crate::ops::table::Entry::of::<$type>()),*]
        }
    };
}
pub(crate) use entries;
