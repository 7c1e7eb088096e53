//! The one answer for everything outside the view.
//!
//! A request never learns whether its name is hidden or invented, not even by the time that finding
//! out would take: the true reason is looked up later, for the audit log, away from any request.

use std::{net::IpAddr, sync::Arc};

use parking_lot::Mutex;

use super::Request;
use crate::{
    audit::{Audit, Event, Record},
    auth::Identity,
    catalog::Catalog,
    model::{ItemId, ItemKind, text},
    wire::RpcError,
};

/// Beyond this many waiting, one is recorded at once, without its reason.
const MAX_QUEUED: usize = 16 << 10;
const MAX_NAME_BYTES: usize = 512;

/// A name that is not in the view.
pub(super) struct NotFound {
    sought: Sought,
    name: String,
}

#[derive(Clone, Copy)]
pub(super) enum Sought {
    Tool,
    Prompt,
    Resource,
    Skill,
    Task,
    Toolset,
}

pub(super) struct NotFoundQueue {
    audit: Audit,
    queued: Mutex<Vec<Queued>>,
}

struct Queued {
    identity: Arc<Identity>,
    toolset: Option<Arc<str>>,
    asked: NotFound,
    source: Option<IpAddr>,
    trace_id: Option<String>,
}

impl NotFound {
    pub fn new(sought: Sought, name: &str) -> Self {
        Self { sought, name: text::clip(name, MAX_NAME_BYTES).into_owned() }
    }

    pub fn error(&self) -> RpcError {
        RpcError::invalid_params(match self.sought {
            Sought::Tool => "Unknown tool",
            Sought::Prompt => "Unknown prompt",
            Sought::Resource => "Unknown resource",
            Sought::Skill => "Unknown skill",
            Sought::Task => "Unknown task",
            Sought::Toolset => "Unknown toolset",
        })
    }
}

impl NotFoundQueue {
    pub fn new(audit: Audit) -> Self {
        Self { audit, queued: Mutex::default() }
    }

    pub fn answer(&self, request: &Request, asked: NotFound) -> RpcError {
        let error = asked.error();
        let new = Queued {
            identity: Arc::clone(request.identity()),
            toolset: request.envelope.toolset.clone(),
            asked,
            source: request.source(),
            trace_id: request.trace_id().map(str::to_owned),
        };
        let mut queued = self.queued.lock();
        if queued.len() < MAX_QUEUED {
            queued.push(new)
        } else {
            self.audit.record(&new.record())
        }
        error
    }

    pub fn record_all(&self, catalog: &Catalog) {
        let all = std::mem::take(&mut *self.queued.lock());
        for queued in &all {
            let (item, reason) = queued.reason(catalog);
            self.audit.record(&Record { item, reason: Some(&reason), ..queued.record() });
        }
    }
}

impl Queued {
    fn record(&self) -> Record<'_> {
        Record {
            who: (&self.identity.principal).into(),
            name: Some(&self.asked.name),
            source: self.source,
            outcome: Some("unknown"),
            trace_id: self.trace_id.as_deref(),
            ..Record::new(Event::Refusal)
        }
    }

    fn reason<'c>(&self, catalog: &'c Catalog) -> (Option<&'c ItemId>, String) {
        let kind = match self.asked.sought {
            Sought::Tool => ItemKind::Tool,
            Sought::Prompt => ItemKind::Prompt,
            Sought::Resource => ItemKind::Resource,
            Sought::Skill => ItemKind::Skill,
            Sought::Task => return (None, "no task of this principal has that id".to_owned()),
            Sought::Toolset if catalog.config.policies.toolsets.contains_key(&self.asked.name) => {
                return (None, "nothing in that toolset is in the view".to_owned());
            }
            Sought::Toolset => return (None, "no toolset has that name".to_owned()),
        };
        match catalog.item_named(kind, &self.asked.name).map(|id| (id, catalog.explain(&self.identity, id))) {
            None => (None, format!("no {kind} is served under that name")),
            Some((id, Err(exclusion))) => (Some(id), exclusion.to_string()),
            Some((id, Ok(_))) => match &self.toolset {
                Some(toolset) => (Some(id), format!("it is outside the toolset `{toolset}`")),
                None => (Some(id), "it was outside the view that the request was answered from".to_owned()),
            },
        }
    }
}
