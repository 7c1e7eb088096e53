//! Generated installations, each of which can be built with or without what `alice` must not see.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::{identity::Issuer, support::*};

pub const TOOLSETS: [&str; 3] = ["morning", "evening", "night"];
/// Descriptions share these, so that a hidden one would shift a ranking that counted it.
pub const TOPICS: [&str; 6] = ["invoice", "mortgage", "payroll", "pension", "customer", "branch"];

const SERVERS: [&str; 3] = ["bank", "loans", "vault"];
/// Its tools may share a budget of everyone's.
pub const POOLED: &str = SERVERS[1];
/// The limit of the budget by person that the tools of another upstream share. No other budget has it.
pub const SHARED_LIMIT: u32 = 3;
const FOLDER: &str = "book";
const WORDS: &str = "acorn bison cedar dingo ember falcon gecko heron ibis jackal koala lemur marten newt otter \
    panda quail raven salmon tapir urchin viper walrus yak";
const CLASSES: [&str; 3] = ["read", "write_non_idempotent", "irreversible"];

pub struct World {
    pub items: Vec<Item>,
    eras: [&'static str; 3],
    /// This upstream serves only another tenant.
    foreign: Option<&'static str>,
    alice: Value,
    /// Whether she comes with a token, whose groups give her what her entry otherwise does.
    is_in_groups: bool,
    /// Whether [`POOLED`] has its budget.
    pub has_pool: bool,
}

pub struct Item {
    pub kind: Kind,
    pub barrier: Option<Barrier>,
    pub word: &'static str,
    upstream: &'static str,
    description: String,
    class: &'static str,
    toolsets: Vec<&'static str>,
    quirk: Option<Quirk>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Tool,
    Prompt,
    Resource,
    Template,
    Skill,
    Instructions,
}

/// Why `alice` does not see an item.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Barrier {
    Scope,
    Tenant,
    Clearance,
    Version,
    Unpinned,
    Retired,
    Upstream,
    /// Her upstream-wide narrowing names none of its arguments.
    Narrowing,
}

/// Each gives a visible item answers of its own, which a hidden one must not share.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Quirk {
    Rate,
    Header,
    Drifted,
    Suspended,
}

impl World {
    pub fn generate(random: &mut Rng, is_in_groups: bool, has_pool: bool) -> Self {
        let foreign = random.bool().then_some(SERVERS[2]);
        let mut words: Vec<_> = WORDS.split(' ').collect();
        random.shuffle(&mut words);
        let kinds =
            [Kind::Tool, Kind::Tool, Kind::Tool, Kind::Prompt, Kind::Resource, Kind::Template, Kind::Skill];
        let mut items = Vec::new();
        for (index, word) in words.into_iter().enumerate() {
            let (kind, upstream) = match (SERVERS.get(index), pick(random, &kinds)) {
                (Some(server), _) => (Kind::Instructions, *server),
                (None, Kind::Skill) => (Kind::Skill, FOLDER),
                (None, kind) => (kind, pick(random, &SERVERS)),
            };
            let mut item = Item::generate(random, kind, upstream, word);
            if foreign == Some(upstream) {
                item.barrier = Some(Barrier::Upstream);
            }
            // Its template covers it. A hidden resource under a visible template is the known departure.
            if kind == Kind::Template && item.barrier.is_some() {
                let barrier = (foreign == Some(upstream)).then_some(Barrier::Upstream);
                items.push(Item { barrier, ..Item::generate(random, Kind::Resource, upstream, word) });
            }
            items.push(item);
        }
        // So that every transcript can reach the ledger.
        let write = Item::generate(random, Kind::Tool, SERVERS[0], "zebra");
        items.push(Item { barrier: None, quirk: None, class: "write_non_idempotent", ..write });
        let rate = (random.u8(..4) == 0).then_some("150/d");
        let alice = json!({"discovery": pick(random, &["full", "deferred"]), "rate": rate});
        Self { items, eras: [(); 3].map(|()| pick(random, &ERAS)), foreign, alice, is_in_groups, has_pool }
    }

    /// Has the callers `alice` and, in the whole of it, `rival`, who sees most of what she does not.
    /// Also returns her key or token.
    pub fn build(&self, is_whole: bool) -> (Site, String) {
        let site = Site::new();
        let items: Vec<_> = self.items.iter().filter(|item| is_whole || item.barrier.is_none()).collect();
        let is_used = |name: &str| items.iter().any(|item| item.upstream == name);
        let servers = SERVERS.into_iter().zip(self.eras).filter(|(name, _)| is_used(name));
        let mocks: BTreeMap<_, _> =
            servers.map(|(name, era)| (name, site.mock(name, Transport::Http, era))).collect();
        if is_used(FOLDER) {
            site.upstream(FOLDER, json!({"skills": "skills"}));
        }
        items.iter().for_each(|item| item.offer(&site, &mocks, ""));
        site.run(&["fetch"]).exits(0);

        let pinned: Vec<_> = items.iter().filter(|item| item.barrier != Some(Barrier::Unpinned)).collect();
        let ids = |wanted: &dyn Fn(&Item) -> bool| -> Vec<String> {
            pinned.iter().filter(|item| wanted(item)).map(|item| item.id()).collect()
        };
        for class in &CLASSES {
            let ids = ids(&|item| item.class == *class);
            if !ids.is_empty() {
                let ids = ids.iter().map(String::as_str);
                site.publish(&ids.chain(["--side-effect", *class]).collect::<Vec<_>>()).exits(0);
            }
        }
        for item in &pinned {
            site.access(&item.id(), item.rule());
            match item.quirk {
                Some(Quirk::Drifted) => item.offer(&site, &mocks, " It has changed."),
                Some(Quirk::Suspended) => _ = site.run(&["suspend", &item.id()]).exits(0),
                _ => {}
            }
        }
        let pool = self.has_pool.then(|| (POOLED, json!({"limit": 2, "per": "1d", "by": "all"})));
        for (upstream, budget) in
            pool.into_iter().chain([(SERVERS[2], json!({"limit": SHARED_LIMIT, "per": "1d"}))])
        {
            if pinned.iter().any(|item| item.upstream == upstream && item.kind == Kind::Tool) {
                site.access(&format!("{upstream}/*"), json!({"budget": budget}));
            }
        }
        for id in ids(&|item| item.barrier == Some(Barrier::Retired)) {
            site.run(&["retire", &id, "--reviewer", "reviewer"]).exits(0);
        }
        for toolset in TOOLSETS {
            let members = ids(&|item| item.toolsets.contains(&toolset));
            if !members.is_empty() {
                site.policy(json!({"toolsets": {toolset: {"tools": members}}}));
            }
        }
        let beyond = ids(&|item| item.barrier == Some(Barrier::Version));
        let uses = Value::from_iter(beyond.into_iter().map(|id| (id, "^2")));
        site.caller("alice", patched(self.alice.clone(), json!({"uses": uses})));
        let credential = self.admit_alice(&site, Self::narrowings(&pinned));
        if is_whole {
            let scopes = [READ_SCOPE, WRITE_SCOPE, "audit"];
            site.caller("rival", json!({"tenant": "private", "scopes": scopes, "clearance": "restricted"}));
            if let Some(name) = self.foreign {
                site.tune(name, json!({"tenants": {"private": mocks[name].connection()}}));
            }
        }
        (site, credential)
    }

    /// Limits `amount` on each upstream that has such a tool, and frees its other items but those to be hidden.
    fn narrowings(pinned: &[&&Item]) -> Value {
        let mut table = json!({});
        for item in pinned {
            let all = format!("{}/*", item.upstream);
            match item.barrier {
                Some(Barrier::Retired) => {}
                Some(Barrier::Narrowing) if table.get(&all).is_none() => table[all] = json!({}),
                Some(Barrier::Narrowing) => {}
                _ if item.kind == Kind::Tool && item.word.len() % 2 == 0 => {
                    table[all] = json!({"properties": {"amount": {"maximum": 5}}});
                }
                _ => table[item.id()] = json!({}),
            }
        }
        table
    }

    fn admit_alice(&self, site: &Site, narrow: Value) -> String {
        if !self.is_in_groups {
            site.policy(json!({"callers": {"alice": {"narrow": narrow}}}));
            return api_key("alice");
        }
        let corp = Issuer::in_file(site, "corp");
        let group = |name: &str, more| patched(json!({"issuer": "corp", "members": [name]}), more);
        site.policy(json!({
            "callers": {"alice": {"issuer": "corp", "scopes": null, "keys": null}},
            "groups": {
                "readers": group("readers", json!({"scopes": [READ_SCOPE], "narrow": narrow})),
                "writers": group("writers", json!({"scopes": [WRITE_SCOPE], "clearance": "internal"})),
                "auditors": group("auditors", json!({"scopes": ["audit"], "clearance": "restricted"})),
            },
        }));
        corp.token(json!({"client_id": "alice", "scope": null, "groups": ["readers", "writers"]}))
    }
}

impl Item {
    fn generate(random: &mut Rng, kind: Kind, upstream: &'static str, word: &'static str) -> Self {
        use Barrier::*;
        let barrier = random.bool().then(|| {
            pick(random, &[Scope, Tenant, Clearance, Version, Unpinned, Retired, Narrowing, Narrowing])
        });
        let quirks = [Quirk::Rate, Quirk::Header, Quirk::Drifted, Quirk::Suspended];
        Self {
            kind,
            barrier,
            upstream,
            word,
            description: format!("About the {} of a {}.", pick(random, &TOPICS), pick(random, &TOPICS)),
            class: if kind == Kind::Tool { pick(random, &CLASSES) } else { "read" },
            toolsets: TOOLSETS
                .into_iter()
                .zip([2, 6, 16])
                .filter(|it| random.u8(..it.1) == 0)
                .map(|it| it.0)
                .collect(),
            quirk: (random.u8(..3) == 0).then(|| pick(random, &quirks)),
        }
    }

    pub fn id(&self) -> String {
        let Self { upstream, word, .. } = self;
        match self.kind {
            Kind::Tool => format!("{upstream}/{word}"),
            Kind::Prompt => format!("{upstream}/prompt:{word}"),
            Kind::Resource | Kind::Template => format!("{upstream}/resource:{}", self.name()),
            Kind::Skill => format!("{upstream}/skill:{word}"),
            Kind::Instructions => format!("{upstream}/instructions:"),
        }
    }

    /// As it is served.
    pub fn name(&self) -> String {
        let Self { upstream, word, .. } = self;
        match self.kind {
            Kind::Resource => format!("{upstream}://{word}/first"),
            Kind::Template => format!("{upstream}://{word}/{{id}}"),
            _ => format!("{upstream}_{word}"),
        }
    }

    fn rule(&self) -> Value {
        let rate = (self.quirk == Some(Quirk::Rate)).then_some("2/d");
        let barrier = match self.barrier {
            Some(Barrier::Scope) => json!({"scopes": [READ_SCOPE, "audit"]}),
            Some(Barrier::Tenant) => json!({"tenants": ["private"]}),
            Some(Barrier::Clearance) => json!({"classification": "confidential"}),
            _ => json!({}),
        };
        let has_amount = !matches!(self.barrier, Some(Barrier::Narrowing | Barrier::Retired));
        let budget = match self.word.as_bytes()[0] % 3 {
            0 if self.kind == Kind::Tool => json!({"limit": 2, "per": "1d"}),
            1 if self.kind == Kind::Tool && has_amount => json!({"sum": "amount", "limit": 7, "per": "1d"}),
            _ => Value::Null,
        };
        patched(barrier, json!({"rate": rate, "budget": budget}))
    }

    fn offer(&self, site: &Site, mocks: &BTreeMap<&str, Mock>, addition: &str) {
        let (word, description) = (self.word, format!("{}{addition}", self.description));
        let entry = |more| patched(json!({"name": word, "description": description}), more);
        let mock = || &mocks[self.upstream];
        match self.kind {
            Kind::Tool => {
                let header = (self.quirk == Some(Quirk::Header)).then_some("Account");
                let properties = json!({"account": {"x-mcp-header": header}});
                let mut patch = entry(json!({"inputSchema": {"properties": properties}}));
                if self.barrier == Some(Barrier::Narrowing) {
                    patch["inputSchema"]["properties"]["amount"] = Value::Null;
                }
                mock().redefine(word, patch);
                // The usual answer counts everybody's calls, which is the upstream's own leak.
                mock().on(word, move |call| call.reply_text(&format!("{word} {}", call.request.arguments())));
            }
            Kind::Prompt => mock().offer_in(List::Prompts, entry(json!({}))),
            Kind::Resource => mock().offer_in(List::Resources, entry(json!({"uri": self.name()}))),
            Kind::Template => mock().offer_in(List::Templates, entry(json!({"uriTemplate": self.name()}))),
            Kind::Instructions => mock().instruct(&description),
            Kind::Skill => {
                let text = format!("---\nname: {word}\ndescription: {description}\n---\n\nTake care.\n");
                site.write(&format!("skills/{word}/SKILL.md"), text);
            }
        }
    }
}

pub fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}
