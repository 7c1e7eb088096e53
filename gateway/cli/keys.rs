use aws_lc_rs::{digest, rand};
use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

use super::{
    operator::refuse,
    outcome::{Failure, Format, Outcome, Verdict, note, say, say_json},
};
use crate::{
    config::{Config, Folder, edit},
    model::text,
};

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
    if Config::load(folder)?.policies.callers.get(&caller).is_some_and(|entry| entry.issuer.is_some()) {
        return refuse(format_args!(
            "`{caller}` signs in with tokens, and a key would get all that its entry allows any of them; \
            add a [callers.NAME] table with no `issuer`, then run `pinwall keys new NAME`"
        ));
    }
    let mut random = [0; 32];
    rand::fill(&mut random).map_err(|_| Failure::new("the system gave no random numbers"))?;
    // The prefix lets secret scanners recognise a leaked key.
    let key = format!("pinwall_{}", URL_SAFE_NO_PAD.encode(random));
    let hash = digest::digest(&digest::SHA256, key.as_bytes());
    let hash = format!("sha256:{}", hex::encode(hash));
    let file = edit::add_key(folder, &caller, &hash)?;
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
