//! What can mislead each view, where its data can go, and what the rule has held.

use serde::Serialize;

use super::Holds;
use crate::{
    config::Config,
    flow::{Confirm, Mode},
    model::{Failure, text},
    review::{FlowMap, ViewFlows},
};

#[derive(Serialize)]
pub struct Flows<'a> {
    /// `None` if the rule is off.
    pub mode: Option<Mode>,
    pub confirm: Option<Confirm>,
    pub trusted: Vec<String>,
    pub views: Vec<ViewFlows<'a>>,
    pub holds: Holds,
}

impl<'a> Flows<'a> {
    /// Of every caller, group and issuer, or of the one that is named. The holds are left for [`Holds::find`].
    pub fn new(config: &Config, map: &'a FlowMap<'_>, name: Option<&str>) -> Result<Self, Failure> {
        let mut viewers = map.viewers();
        if let Some(name) = name {
            let hint = text::did_you_mean(name, viewers.iter().map(|viewer| viewer.name));
            viewers.retain(|viewer| viewer.name == name);
            if viewers.is_empty() {
                return Err(Failure::new(text::one_line(&format!(
                    "there is no caller, group or issuer `{name}`{hint}"
                ))));
            }
        }
        let flow = config.policies.flow.as_deref();
        Ok(Self {
            mode: flow.map(|flow| flow.mode),
            confirm: flow.map(|flow| flow.confirm),
            trusted: flow.iter().flat_map(|flow| &flow.trusted).map(ToString::to_string).collect(),
            views: viewers.iter().map(|viewer| map.view(viewer)).collect(),
            holds: Holds::default(),
        })
    }
}
