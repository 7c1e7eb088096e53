//! One version of one item, as a view hands it out.

use std::sync::{Arc, OnceLock};

use super::{Drift, Item, drift::Withheld, item::Standing};
use crate::{
    config::{Grants, Narrower},
    contract::{
        Contract, Narrowing, SchemaError, ToolRules, UriTemplate, Vars, add_repeat_argument, skill::Skill,
    },
    json::Text,
    model::{ItemId, ItemKind, SideEffect, text},
    pins::Pin,
    telemetry::Series,
    upstream::{Cause, Listing},
    wire::names::method,
};

/// Only this folder makes one, and only for grants that admit it, so holding one is the permission.
#[derive(Clone)]
pub struct Offer {
    item: Arc<Item>,
    index: usize,
}

/// What all views share of one version. The costly parts are made on first use.
pub(super) struct Version {
    pub pin: Arc<Pin>,
    pub name: Arc<str>,
    has_output_schema: bool,
    served: OnceLock<Text>,
    vendors_name: OnceLock<Text>,
    rules: OnceLock<Result<Box<ToolRules>, SchemaError>>,
    fault: OnceLock<Option<Box<SchemaError>>>,
    templates: OnceLock<Option<Box<[UriTemplate; 2]>>>,
    arguments: OnceLock<Box<[String]>>,
    series: OnceLock<&'static Series>,
}

impl Version {
    pub fn new(pin: &Arc<Pin>, prefix: &str) -> Self {
        let name = pin.served_name(prefix).into();
        let has_output_schema =
            pin.contract_for(&pin.definition.part(&["outputSchema"])).output_schema().is_some();
        let (served, vendors_name, rules, fault, templates, arguments, series) = Default::default();
        Self {
            pin: Arc::clone(pin),
            name,
            has_output_schema,
            served,
            vendors_name,
            rules,
            fault,
            templates,
            arguments,
            series,
        }
    }
}

impl Offer {
    pub(super) fn new(item: &Arc<Item>, index: usize) -> Self {
        Self { item: Arc::clone(item), index }
    }

    pub fn item(&self) -> &Item {
        &self.item
    }

    pub fn id(&self) -> &ItemId {
        self.item.id()
    }

    pub fn pin(&self) -> &Pin {
        &self.version().pin
    }

    /// The name or URI that callers know it by.
    pub fn name(&self) -> &Arc<str> {
        &self.version().name
    }

    /// The name or URI that the upstream knows it by.
    pub fn vendors_name(&self) -> &Text {
        self.version().vendors_name.get_or_init(|| Text::string(&self.id().name))
    }

    /// The newest version's, whichever version this is.
    pub fn side_effect(&self) -> SideEffect {
        self.item.newest.side_effect
    }

    /// Exactly what a model is shown.
    pub fn served(&self) -> &Text {
        let prefix = &self.item.upstream.settings.prefix;
        let serve = || {
            let mut served = self.with_contracts(|own, newest| own.served(prefix, newest));
            if self.item.takes_repeat_token {
                add_repeat_argument(&mut served);
            }
            served.to_text()
        };
        // Copied, as a writer leaves room to spare.
        self.version().served.get_or_init(|| serve().raw().to_text())
    }

    /// What it costs a model. Of a skill, a model is shown one line until it loads the skill.
    pub fn tokens(&self) -> usize {
        text::estimate_tokens(match self.id().kind {
            ItemKind::Skill => Skill(&self.pin().definition).index_line(self.name()).len(),
            _ => self.served().bytes().len(),
        })
    }

    pub fn rules(&self) -> Result<&ToolRules, &SchemaError> {
        let compile = || self.with_contracts(ToolRules::compile).map(|rules| Box::new(rules.packed()));
        self.version().rules.get_or_init(compile).as_deref()
    }

    /// The names of those that a caller can give.
    pub fn arguments(&self) -> &[String] {
        self.version()
            .arguments
            .get_or_init(|| self.with_contracts(|own, newest| own.arguments(newest)).into())
    }

    /// What these grants' groups and caller keep its arguments to.
    pub fn narrowings<'a>(
        &'a self,
        grants: &'a Grants,
    ) -> impl Iterator<Item = (&'a Narrower, &'a Narrowing)> {
        self.item.narrowings.on(self.id(), grants)
    }

    pub fn has_output_schema(&self) -> bool {
        self.version().has_output_schema
    }

    /// What a request for it is counted under.
    pub fn series(&self, method: &'static str) -> &'static Series {
        let id = self.id();
        match (id.kind, method) {
            (ItemKind::Tool, method::CALL_TOOL)
            | (ItemKind::Prompt, method::GET_PROMPT)
            | (ItemKind::Resource, method::READ_RESOURCE) => {
                self.version().series.get_or_init(|| Series::of_item(method, &id.upstream, self.name()))
            }
            _ => Series::of_upstream(method, &id.upstream),
        }
    }

    pub fn is_template(&self) -> bool {
        self.pin().definition.part(&["uriTemplate"]).get("uriTemplate").is_some()
    }

    /// The upstream's URI for one that this template covers.
    pub fn expand(&self, uri: &str) -> Option<String> {
        let [served, vendors] = self.templates()?;
        let variables = served.capture(uri)?;
        if **self.name() == self.id().name {
            return Some(uri.to_owned());
        }
        // The two templates may read a variable differently, so the result must fit the upstream's too.
        Some(vendors.expand(&variables)).filter(|expanded| vendors.capture(expanded).is_some())
    }

    /// The values that the upstream's own URI gives this template's variables.
    pub fn variables(&self, vendors_uri: &str) -> Option<Vars> {
        self.templates()?[1].capture(vendors_uri)
    }

    /// The version that the upstream runs, if that keeps this one's promises. The outer error says that the
    /// upstream could not list items of this kind.
    pub async fn live_version<'l>(&self, listing: &'l Listing) -> Result<Result<Self, Withheld>, &'l Cause> {
        Ok(self.version_under(self.item.proven_standing(listing).await?))
    }

    /// Whether the upstream runs a pinned version that does not keep this one's promises. For operators only.
    pub fn is_outrun(&self, listing: &Listing) -> bool {
        self.item.standing(listing).is_ok_and(|it| matches!(self.version_under(it), Err(Withheld::NoVersion)))
    }

    /// Why a tool's calls cannot be validated. Unlike [`Self::rules`], it keeps no validator in memory.
    pub fn schema_fault(&self) -> Option<&SchemaError> {
        let check = || self.with_contracts(ToolRules::check_usable).err().map(Box::new);
        self.version()
            .fault
            .get_or_init(|| (self.id().kind == ItemKind::Tool).then(check).flatten())
            .as_deref()
    }

    /// Whether a call that passed the checks of one passes those of the other.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        self.pin().hash == other.pin().hash
            && self.item.newest.hash == other.item.newest.hash
            && self.item.access == other.item.access
            && self.item.flow == other.item.flow
            && self.item.narrowings.digest == other.item.narrowings.digest
    }

    pub fn has_other_versions(&self) -> bool {
        self.item.versions.len() > 1
    }

    /// The same item, in the version that fits what its upstream lists now.
    pub fn chosen_again(&self, grants: &Grants) -> Self {
        self.item.offer_to(grants).unwrap_or_else(|_| self.clone())
    }

    fn version_under(&self, standing: Standing) -> Result<Self, Withheld> {
        if let Standing::Pinned(index) | Standing::RidingOut(index) = standing {
            let live = Self::new(&self.item, index);
            let is_honoured = index == self.index || self.item.pinned.can_honour(self.pin(), live.pin());
            return is_honoured.then_some(live).ok_or(Withheld::NoVersion);
        }
        Err(Drift::of(standing, self.id().kind).map_or(Withheld::NoVersion, Withheld::Drifted))
    }

    /// Hands `work` this version's contract and the newest one's, and leaves their definitions packed.
    fn with_contracts<T>(&self, work: impl FnOnce(Contract<'_>, Contract<'_>) -> T) -> T {
        let (own, newest) = (self.pin(), self.item.newest());
        let definition = own.definition.unpacked();
        let other = (own.hash != newest.hash).then(|| newest.definition.unpacked());
        work(own.contract_for(&definition), newest.contract_for(other.as_ref().unwrap_or(&definition)))
    }

    /// As it is served, and as the upstream has it.
    fn templates(&self) -> Option<&[UriTemplate; 2]> {
        let parse = || {
            Some(Box::new([UriTemplate::parse(self.name()).ok()?, UriTemplate::parse(&self.id().name).ok()?]))
        };
        self.version().templates.get_or_init(parse).as_deref()
    }

    fn version(&self) -> &Version {
        &self.item.versions[self.index]
    }
}
