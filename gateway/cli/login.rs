//! `pinwall login`: connects an account at an upstream, in the operator's browser.

use std::io::IsTerminal;

use tokio::sync::mpsc;
use url::Url;

use super::{
    operator::{self, Signature},
    outcome::{Outcome, block_on, note, say, until_interrupted},
};
use crate::{
    app::{self, Loaded},
    config::Folder,
    login::{Account, Login},
};

#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  pinwall login crm\n  pinwall login crm --caller support-bot\n  pinwall login crm --forget\n  pinwall login crm --forget --caller ide --subject dana --issuer corp --tenant retail"
)]
pub struct Args {
    /// An upstream whose grant is `shared_login` or `per_user`
    upstream: String,
    /// Whose connection it is for, where tenants have their own, or the tenant of `--subject`
    #[arg(long)]
    tenant: Option<String>,
    /// With `per_user`: the caller with an API key who gets the account [default: only `fetch` does]
    #[arg(long, value_name = "NAME")]
    caller: Option<String>,
    /// Ask for this scope besides the usual ones
    #[arg(long = "scope", value_name = "SCOPE")]
    scopes: Vec<String>,
    /// The browser comes back to http://127.0.0.1:PORT/callback [default: any free port]
    #[arg(long)]
    port: Option<u16>,
    /// Remove the stored login
    #[arg(long, conflicts_with_all = ["scopes", "port"])]
    forget: bool,
    /// With `--forget`: the person whose login it is. `--caller` is the application that they connected it for
    #[arg(long, value_name = "NAME", requires_all = ["forget", "caller", "issuer", "tenant"])]
    subject: Option<String>,
    /// That person's [auth.jwt.NAME]
    #[arg(long, value_name = "NAME", requires = "subject")]
    issuer: Option<String>,
    #[command(flatten)]
    signature: Signature,
}

pub fn run(args: Args, folder: &Folder) -> Outcome {
    app::start_logging("error");
    let loaded = Loaded::read(folder)?;
    let login = Login::find(
        &Account {
            upstream: &args.upstream,
            tenant: args.tenant.as_deref(),
            caller: args.caller.as_deref(),
            subject: args.subject.as_deref(),
            issuer: args.issuer.as_deref(),
        },
        &loaded,
    )?;
    let (name, by) = (&args.upstream, args.signature.decider());
    if args.forget {
        return match block_on(login.forget(by))? {
            true => {
                operator::done(format_args!("The login to {name} is removed. Revoke it at the vendor too."))
            }
            false if args.subject.is_some() => operator::refuse(
                "there is no such login; the audit log's `connected` records name each one's caller, tenant and subject",
            ),
            false => {
                operator::refuse(format_args!("there is no such login; `pinwall login {name}` makes one"))
            }
        };
    }
    let send_off = |url: &Url, pasted| {
        note(format_args!("Open this address in a browser, and log in to {name}:"));
        say(url);
        if std::io::stdin().is_terminal() {
            read_addresses(pasted);
        }
    };
    let lasts = block_on(until_interrupted(login.make(args.port, &args.scopes, by, send_off))).flatten()?;
    if !lasts {
        note(
            "The server gave no refresh token, so this login ends with its access token. Some want `offline_access` in `scopes`, and others a parameter in `authorization_params`; see the vendor's manual.",
        );
    }
    operator::done(format_args!("Logged in to {name}. Next: `pinwall fetch {name}`"))
}

/// Where the browser cannot reach this machine, a person pastes the address at which it ends up.
fn read_addresses(pasted: mpsc::Sender<Url>) {
    note("If the browser runs on another machine, paste here the address at which it ends up.");
    std::thread::spawn(move || {
        let lines = std::io::stdin().lines().map_while(Result::ok);
        lines.filter_map(|line| Url::parse(line.trim()).ok()).for_each(|url| _ = pasted.blocking_send(url));
    });
}
