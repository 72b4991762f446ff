//! Every operation from the command line, straight from the table.

use sendonce_core::{Error, Result};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::Context;
use crate::doors::lines::MAX_MESSAGE;
use crate::files;
use crate::ops::table::{Entry, TABLE};
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lists the operations. With --json, gives their schemas too.
    Operations,
    /// Calls any operation with JSON, and prints its answer.
    Call {
        method: String,
        /// A JSON object, or `-` to read it from standard input.
        #[arg(default_value = "{}")]
        params: String,
    },
}

impl Command {
    pub async fn run(self, context: &Context) -> Result<u8> {
        match self {
            Self::Operations => {
                let describe = |it: &Entry| json!({ "name": it.name, "audience": it.audience, "about": it.about(), "params": (it.params)(), "result": (it.result)() });
                let all = json!({ "operations": TABLE.iter().map(describe).collect::<Value>() });
                Ok(context
                    .output
                    .print_as(&all, || TABLE.iter().map(|it| format!("{:22} {}", it.name, it.about())).collect()))
            }
            Self::Call { method, params } => {
                let refuse =
                    |why| Error::new("bad_params", format!("the parameters are not JSON: {why}"), "Pass an object.");
                let params = if params == "-" { files::read_input(MAX_MESSAGE)? } else { params };
                let params = RawValue::from_string(params).map_err(refuse)?;
                context.catch_interrupts();
                let answer = context.call_by_name(Entry::named(&method)?, &params).await?;
                Ok(Output { json: true }.print_as(&answer, Vec::new))
            }
        }
    }
}
