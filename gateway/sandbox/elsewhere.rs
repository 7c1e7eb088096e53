//! Systems other than Linux, where no sandbox starts.

use super::{Error, Plan};
use crate::config::ResourceLimits;

const UNSUPPORTED: Error =
    Error::Unenforceable { what: "a sandbox", fix: "run the gateway on Linux, or remove the table" };

pub(super) fn check(_signals: bool, _limits: &ResourceLimits) -> Result<(), Error> {
    Err(UNSUPPORTED)
}

pub(super) fn confine(_plan: &Plan) -> Result<(), Error> {
    Err(UNSUPPORTED)
}
