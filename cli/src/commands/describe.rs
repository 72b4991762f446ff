//! `completions` and `schema`: what shells and editors need to know.

use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::{Cli, Context};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Prints a shell's completion script.
    Completions { shell: Shell },
    /// Prints the JSON Schema of effect files.
    Schema,
}

impl Command {
    pub fn run(self, context: &Context) -> u8 {
        let (answer, text) = match self {
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "sendonce", &mut script);
                // Printing would spell out the tabs that indent it.
                let script = String::from_utf8_lossy(&script).replace('\t', "    ");
                (json!({ "script": script }), script)
            }
            Self::Schema => {
                let schema = json!(sendonce_core::spec::schema());
                let text = format!("{schema:#}");
                (schema, text)
            }
        };
        context.output.print_as(&answer, || text.lines().map(Into::into).collect())
    }
}
