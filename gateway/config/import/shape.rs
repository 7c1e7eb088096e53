//! What makes a server the one that it is, whatever it is called and whoever's secrets it has.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
};

use toml_edit::{Item, TableLike};

use super::variables::{Origin, Variable};
use crate::config::{
    Template,
    secrets::{identifying_parts, is_address_name, is_secret, is_secret_name},
    template::{NOT_SECRET, Part},
};

#[derive(Clone, Default)]
pub(super) struct Shape {
    values: BTreeMap<Place, Template>,
    is_confined: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Command,
    Argument(usize),
    Folder,
    Env(String),
    Url,
    Header(String),
}

/// Each of an upstream's placeholders, with the variable that stands in its place in a client's server.
pub(super) type Pairs<'a> = Vec<(Part, &'a Variable)>;

impl Shape {
    /// With the keys of an upstream's table, or of a tenant's, laid over it.
    pub fn with(mut self, table: &dyn TableLike) -> Self {
        let text = |key| table.get(key).and_then(Item::as_str);
        let entries = |key| table.get(key).and_then(Item::as_table_like).into_iter().flat_map(|it| it.iter());
        let args =
            table.get("args").and_then(Item::as_array).into_iter().flatten().filter_map(|it| it.as_str());
        let is_npx = text("command").is_some_and(|command| command.ends_with("npx"));
        let args = args.skip_while(|arg| is_npx && matches!(*arg, "-y" | "--yes"));

        let mut values =
            vec![(Place::Command, text("command")), (Place::Folder, text("cwd")), (Place::Url, text("url"))];
        values.extend(args.enumerate().map(|(index, arg)| (Place::Argument(index), Some(arg))));
        values.extend(entries("env").map(|(name, value)| (Place::Env(name.to_owned()), value.as_str())));
        values.extend(
            entries("headers").map(|(name, value)| (Place::Header(name.to_lowercase()), value.as_str())),
        );
        let home = env::home_dir().and_then(|home| home.into_os_string().into_string().ok());
        let template =
            |text: &str| text.replace("${HOME}", home.as_deref().unwrap_or("${HOME}")).parse().ok();
        self.values.extend(values.into_iter().filter_map(|(place, text)| Some((place, template(text?)?))));
        self.is_confined |= table.get("sandbox").is_some_and(Item::is_table_like);
        self
    }

    /// `None` unless this server of a client, which has these variables, is that upstream.
    pub fn pairs_with<'a>(
        &self,
        upstream: &Self,
        variables: &'a [Variable],
        needs_folder: bool,
    ) -> Option<Pairs<'a>> {
        let mut pairs = Pairs::new();
        for place in BTreeSet::from_iter(self.values.keys().chain(upstream.values.keys())) {
            let name = if let Place::Env(name) | Place::Header(name) = place { name.as_str() } else { "" };
            match (place, self.values.get(place), upstream.values.get(place)) {
                (Place::Folder, ..) if !needs_folder => {}
                // One side logs in by other means.
                (Place::Header(_), None, _) | (Place::Header(_), _, None) if is_secret_name(name) => {}
                (_, Some(own), Some(other)) => pairs.extend(pair_up(name, own, other, variables)?),
                _ => return None,
            }
        }
        (upstream.is_confined || !self.is_confined).then_some(pairs)
    }

    pub fn has_folder_of(&self, other: &Self) -> bool {
        self.values.get(&Place::Folder) == other.values.get(&Place::Folder)
    }

    /// Those that must be set for it to start.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.values.values().flat_map(|template| &template.parts).filter_map(|part| match part {
            Part::Variable { name, default: None } if !NOT_SECRET.contains(&name.as_str()) => {
                Some(name.as_str())
            }
            _ => None,
        })
    }
}

fn pair_up<'a>(
    place: &str,
    own: &Template,
    other: &Template,
    variables: &'a [Variable],
) -> Option<Pairs<'a>> {
    let named = |name: &str| variables.iter().find(|variable| variable.name == name);
    let written_out = other.literal().filter(|text| is_secret_name(place) && is_secret(place, text));
    if let Some(text) = written_out.filter(|_| own.literal().is_none()) {
        let fits = |part: &Part| match part {
            Part::Variable { name, .. } => named(name).is_some_and(|it| could_be(&it.origin, place, text)),
            _ => true,
        };
        return own.parts.iter().all(fits).then(Pairs::new);
    }
    let mut pairs = Pairs::new();
    for parts in own.parts.iter().zip(&other.parts) {
        let (Part::Variable { name, default }, theirs) = parts else {
            (parts.0 == parts.1).then_some(())?;
            continue;
        };
        let variable = named(name)?;
        let is_same = match (&variable.origin, theirs) {
            (Origin::Inline { .. }, _) => true,
            (Origin::Outside(name), _) if is_only_a_login(name, place) => true,
            (Origin::Outside(name), Part::Variable { name: other, default: usual }) => {
                default == usual && is_numbered(other, name, '_')
            }
            _ => false,
        };
        is_same.then_some(())?;
        pairs.push((theirs.clone(), variable));
    }
    (own.parts.len() == other.parts.len()).then_some(pairs)
}

/// Whether a client's value may lead to the same server as a secret that an upstream has written out.
fn could_be(origin: &Origin, place: &str, secret: &str) -> bool {
    match origin {
        Origin::Outside(name) => is_only_a_login(name, place),
        Origin::Inline { name, value } => {
            let own = identifying_parts(name, value);
            own.is_empty() || own == identifying_parts(place, secret)
        }
    }
}

fn is_only_a_login(variable: &str, place: &str) -> bool {
    [variable, place].into_iter().any(is_secret_name) && ![variable, place].into_iter().any(is_address_name)
}

/// Whether it is `base`, or what `base` became because that was taken.
pub(super) fn is_numbered(name: &str, base: &str, joint: char) -> bool {
    let is_copy =
        |(start, number): (&str, &str)| start.eq_ignore_ascii_case(base) && number.parse::<u32>().is_ok();
    name.eq_ignore_ascii_case(base) || name.rsplit_once(joint).is_some_and(is_copy)
}
