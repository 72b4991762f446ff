//! Parameters that several operations take.

use sendonce_core::Result;
use sendonce_core::document::Document;
use sendonce_core::spec::{Parameters, read};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// Reads values as they would be read under those keys of an effect file.
pub fn as_in_an_effect<'a, T: DeserializeOwned>(given: impl IntoIterator<Item = (&'a str, &'a RawValue)>) -> Result<T> {
    let entry = |(key, value): (&str, _)| Ok((key.into(), super::effect::document(value)?));
    read(&Document::Map(given.into_iter().map(entry).collect::<Result<_>>()?), &Parameters::new())
}

/// Declares an operation's parameters, with those that give an effect in the place of `..effect`.
///
/// `#[serde(flatten)]` would do, but it keeps neither a number's spelling nor `deny_unknown_fields`.
macro_rules! with_an_effect {
    ($(#[$about:meta])* pub struct $name:ident {
        $($(#[$early_about:meta])* pub $early:ident: $early_type:ty,)*
        ..effect,
        $($(#[$late_about:meta])* pub $late:ident: $late_type:ty,)*
    }) => {
        $(#[$about])*
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$early_about])* pub $early: $early_type,)*
            /// The effect, or the text of an effect file.
            #[schemars(with = "sendonce_core::spec::Spec")]
            pub effect: Box<serde_json::value::RawValue>,
            /// Values for `${name}`.
            #[serde(default)]
            #[schemars(with = "Option<sendonce_core::spec::Parameters>")]
            pub params: Option<Box<serde_json::value::RawValue>>,
            /// The base64 of each file that an `upload` step names.
            #[serde(default)]
            pub files: std::collections::BTreeMap<String, String>,
            $($(#[$late_about])* pub $late: $late_type,)*
        }
    };
}
pub(super) use with_an_effect;
