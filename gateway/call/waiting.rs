//! Authorising again what has waited: a stream, an input round, or a call that was held for approval.

use std::sync::Arc;

use super::{Gateway, refusal::Refusal, trail::Call};
use crate::{
    auth::Identity,
    catalog::{ListKind, View},
    wire::{RpcError, names::code},
};

impl Gateway {
    /// The same principal and its view as they are now. `None` if its credentials no longer hold.
    pub fn renew(&self, identity: &Identity, toolset: Option<&str>) -> Option<(Arc<Identity>, Arc<View>)> {
        let catalog = self.catalog();
        let identity = catalog.keyring.renew(identity)?;
        let view = catalog.view(&identity, toolset);
        Some((identity, view))
    }
}

impl Call {
    /// A grant must not send what was revoked while the call waited for it.
    pub(super) fn check_after_waiting(&self) -> Result<(), Refusal> {
        if self.offer.item().access.approval_wait.is_zero() {
            return Ok(());
        }
        let Some((_, view)) = self.gateway.renew(&self.request.identity, self.request.toolset.as_deref())
        else {
            let advice =
                "Nothing was run: the credentials have expired or been revoked. Call again with new ones";
            return Err(Refusal::Protocol(RpcError::new(code::REFUSED, advice)));
        };
        if view.find(ListKind::Tools, self.offer.name()).is_none_or(|now| now.id() != self.offer.id()) {
            return Err(Refusal::invalid_params("Unknown tool"));
        }
        Ok(())
    }
}
