//! The flags of `publish` that say what is decided about an item.

use std::path::PathBuf;

use semver::Version;

use crate::{
    model::SideEffect,
    review::{self, Term},
};

#[derive(clap::Args)]
#[command(next_help_heading = "The contract (later versions inherit it)")]
pub struct Flags {
    /// read, write_idempotent, write_non_idempotent or irreversible; a new tool must have one
    #[arg(long, value_name = "CLASS")]
    side_effect: Option<SideEffect>,
    /// The whole name or URI to serve it under
    #[arg(long)]
    name: Option<String>,
    /// Our text in place of the vendor's
    #[arg(long, value_name = "FILE")]
    description: Option<PathBuf>,
    /// Where its text mentions a tool, serve the name that callers know that tool by
    #[arg(long)]
    served_names: bool,
    /// A JSON Schema that arguments must also satisfy
    #[arg(long, value_name = "FILE")]
    narrow: Option<PathBuf>,
    /// Our input schema in place of the vendor's
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Our output schema in place of the vendor's
    #[arg(long, value_name = "FILE")]
    output_schema: Option<PathBuf>,
    /// Have the gateway fill in an argument, and hide it
    #[arg(long, value_name = "ARG=tenant|caller|subject")]
    bind: Vec<String>,
    /// The argument that carries an idempotency key: the vendor's, or one to add
    #[arg(long, value_name = "ARG")]
    key_argument: Option<String>,
    /// Let through arguments that the schema does not declare
    #[arg(long)]
    open: bool,
    /// A part that varies by itself: served as pinned, and left out of comparisons. /outputSchema drops that schema
    #[arg(long, value_name = "POINTER")]
    ignore: Vec<String>,
    /// ITEM is a URI template of your own, to stand for the resources that it covers
    #[arg(long)]
    pattern: bool,
    /// Drop an inherited flag: name, description, narrow, schema, output-schema, bind, key-argument, open or ignore
    #[arg(long, value_name = "FLAG")]
    reset: Vec<Term>,
    /// [default: the smallest that the change allows]
    #[arg(long, value_name = "X.Y.Z", help_heading = "Deciding")]
    version: Option<Version>,
    /// Let a finding through, for as long as the flagged text stays the same
    #[arg(long, value_name = "RULE", help_heading = "Deciding")]
    accept: Vec<String>,
    /// Publish although callers break
    #[arg(long, help_heading = "Deciding")]
    break_callers: bool,
}

impl From<Flags> for review::Flags {
    fn from(flags: Flags) -> Self {
        Self {
            side_effect: flags.side_effect,
            name: flags.name,
            description: flags.description,
            served_names: flags.served_names,
            narrow: flags.narrow,
            schema: flags.schema,
            output_schema: flags.output_schema,
            bind: flags.bind,
            key_argument: flags.key_argument,
            open: flags.open,
            ignore: flags.ignore,
            pattern: flags.pattern,
            reset: flags.reset,
            version: flags.version,
            accept: flags.accept,
            break_callers: flags.break_callers,
        }
    }
}
