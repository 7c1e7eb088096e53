//! `pinwall keys`

use super::{
    operator::refuse,
    outcome::{Format, Outcome, Verdict, note, say, say_json},
};
use crate::{auth::ApiKey, config::Folder, model::text};

#[derive(clap::Args)]
#[command(after_help = "Example:
  pinwall keys new support-bot")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new API key, once, and add its hash to the caller's policy
    #[command(after_help = "Example:\n  pinwall keys new support-bot")]
    New {
        /// A caller that policies/*.toml defines
        caller: String,
        #[arg(long, value_enum, default_value_t)]
        format: Format,
    },
}

pub fn run(Args { action: Action::New { caller, format } }: Args, folder: &Folder) -> Outcome {
    let Some((ApiKey { text: key, hash }, file)) = ApiKey::issue(folder, &caller)? else {
        return refuse(format_args!(
            "`{caller}` signs in with tokens, and a key would get all that its entry allows any of them; \
            add a [callers.NAME] table with no `issuer`, then run `pinwall keys new NAME`"
        ));
    };
    match format {
        Format::Json => {
            say_json(&serde_json::json!({ "caller": caller, "key": key, "hash": hash, "file": file }))?
        }
        Format::Text => {
            say(key);
            note(format_args!(
                "The key is shown only now; its hash is in {}. Send it as `Authorization: Bearer KEY`.",
                text::one_line(&file)
            ));
        }
    }
    Ok(Verdict::Fine)
}
