//! A gateway that is started for a single call, which goes through every check.

use std::sync::Arc;

use super::{App, Loaded, until_interrupted};
use crate::{
    auth::Identity,
    call::{Envelope, Gateway, Reply, admission, methods::tool},
    catalog::{ListKind, OwnName},
    config::Folder,
    json::{Members, Text},
    model::{Failure, ItemId},
    store::Receipt,
    wire::{RpcError, names::method},
};

pub struct OneCall<'a> {
    pub identity: Arc<Identity>,
    pub toolset: Option<Arc<str>>,
    /// The name that the tool is served under, or its item.
    pub tool: &'a str,
    pub arguments: Text,
    /// An idempotency key.
    pub key: Option<String>,
}

impl OneCall<'_> {
    /// What `begin` returns is held during a slow step. The ledger counts the answer as delivered only if
    /// `deliver` succeeds.
    pub async fn make<Step, T>(
        self,
        folder: &Folder,
        loaded: &Loaded,
        begin: impl FnOnce(&str) -> Step,
        deliver: impl FnOnce(&Result<Members, RpcError>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let Self { identity, toolset, tool, arguments, key } = self;
        let view = loaded.catalog.view(&identity, toolset.as_deref());
        let offers = &view.list(ListKind::Tools).offers;
        let by_item = tool.parse().ok().and_then(|id: ItemId| offers.iter().find(|offer| *offer.id() == id));
        let offer = by_item.or_else(|| offers.iter().find(|offer| **offer.name() == *tool));
        let name = Text::string(offer.map_or(tool, |offer| offer.name()));
        let params = Members::default().with("name", name).with("arguments", arguments);
        let envelope = Envelope { toolset, key, ..Envelope::default() };

        let app = App::start(folder, loaded).await?;
        let calling = async {
            let search = loaded.catalog.config.settings.search.as_ref();
            let search = search.filter(|_| tool == OwnName::Search.as_str());
            app.gateway.searcher.load_model(search, folder, std::iter::empty()).await?;
            // It may take longer than the call is allowed to, and would end with it.
            if let Some(upstream) = offer.map(|offer| &offer.item().upstream).filter(|it| it.code.is_some()) {
                let _step = begin(&format!("installing {}", upstream.name));
                let installed = until_interrupted(upstream.install(&identity.principal)).await?;
                installed.map_err(|cause| Failure::new(format_args!("{}: {cause}", upstream.name)))?;
            }
            let Reply { outcome, receipts, .. } =
                until_interrupted(call(&app.gateway, identity, params, envelope)).await?;
            let delivered = deliver(&outcome)?;
            receipts.into_iter().for_each(Receipt::delivered);
            Ok(delivered)
        };
        let delivered = calling.await;
        app.stop(std::future::pending()).await?;
        delivered
    }
}

async fn call(gateway: &Arc<Gateway>, identity: Arc<Identity>, params: Members, envelope: Envelope) -> Reply {
    let sender = match admission::charge(gateway, identity, None).await {
        Ok(sender) => sender,
        Err(over_rate) => return RpcError::from(over_rate).into(),
    };
    match admission::admit_request(gateway, sender, method::CALL_TOOL, params, envelope).await {
        Ok(request) => tool::call(Arc::clone(gateway), request).await,
        Err(refusal) => *refusal,
    }
}
