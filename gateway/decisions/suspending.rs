//! Checking a name before it is suspended, and finding what still holds after one is resumed.
//!
//! A typing error must not pass for an emergency stop.

use crate::{
    config::{Config, Folder},
    model::{ItemKind, ItemPattern, NameBearer, Party, text},
    pins::Pins,
    store::{Store, StoreError, Suspension},
};

pub enum NameCheck {
    Known,
    /// It may be right, and is suspended with this warning.
    Doubtful(String),
    /// With what to do instead.
    Unknown(String),
}

pub fn check_item(pattern: &ItemPattern, config: &Config, folder: &Folder) -> NameCheck {
    let upstreams = &config.settings.upstreams;
    let known: Vec<String> = match (pattern, Pins::load(folder)) {
        (ItemPattern::Item(_), Ok(pins)) => {
            let served = pins.items().filter(|item| item.id.kind != ItemKind::Code);
            served.map(|item| item.id.to_string()).collect()
        }
        (ItemPattern::Item(item), Err(_)) if upstreams.contains_key(&item.upstream) => {
            let warning = "the pins do not load, so the name was not checked; run `pinwall check`";
            return NameCheck::Doubtful(warning.into());
        }
        _ => upstreams.keys().map(|name| format!("{name}/*")).collect(),
    };
    let name = pattern.to_string();
    if known.contains(&name) {
        return NameCheck::Known;
    }
    NameCheck::Unknown(match text::nearest(&name, known.iter().map(String::as_str)) {
        Some(nearest) => {
            format!("`{name}` is not served; did you mean `pinwall suspend {}`?", text::shell_word(nearest))
        }
        None => format!("`{name}` is not served; `pinwall tools --caller NAME` lists what is"),
    })
}

pub async fn check_party(party: &Party, config: &Config, store: &Store) -> Result<NameCheck, StoreError> {
    let (known, is_person) = (known_names(party, config, store).await?, matches!(party, Party::Person(_)));
    let is_meant = |(name, is_exact): &(String, bool)| {
        name == party.name() || is_person && !is_exact && text::is_same_name(name, party.name())
    };
    if known.iter().any(is_meant) {
        return Ok(NameCheck::Known);
    }
    let hint = text::did_you_mean(party.name(), known.iter().map(|(name, _)| name.as_str()));
    // A token can bring someone who was never here.
    Ok(match config.settings.issuers.is_empty() {
        true => NameCheck::Unknown(format!("no policy has [callers.{}]{hint}", party.name())),
        false => NameCheck::Doubtful(format!("no call of {party} is on record yet, so check the name{hint}")),
    })
}

/// The other suspensions that overlap this one: an item's upstream, or an upstream's items.
pub fn overlapping<'a>(
    pattern: &'a ItemPattern,
    suspensions: &'a [Suspension],
) -> impl Iterator<Item = &'a ItemPattern> {
    suspensions.iter().map(|it| &it.pattern).filter(move |other| {
        let is_whole = |it: &ItemPattern| matches!(it, ItemPattern::Upstream(_));
        other.upstream() == pattern.upstream() && is_whole(other) != is_whole(pattern)
    })
}

/// The other names under which this person is suspended.
pub async fn other_names(party: &Party, store: &Store) -> Result<Vec<Party>, StoreError> {
    let (suspensions, mut people) = (store.party_suspensions().await?, store.name_bearers().await?);
    people.retain(|person| party.is_person(&person.subject, &person.names));
    let others = suspensions.into_iter().filter(|it| {
        !it.is_of(party)
            && people.iter().any(|person| it.who.covers("", Some(&person.subject), &person.names))
    });
    Ok(others.map(|it| it.who.party).collect())
}

/// Each with whether its letter case counts.
async fn known_names(
    party: &Party,
    config: &Config,
    store: &Store,
) -> Result<Vec<(String, bool)>, StoreError> {
    let mut names = Vec::from_iter(config.policies.callers.keys().map(|name| (name.clone(), false)));
    match party {
        Party::Caller(_) => names.extend(store.usage().await?.into_iter().map(|used| (used.caller, true))),
        Party::Person(_) => {
            // The name of a client that people share is nobody's.
            let callers = &config.policies.callers;
            names.retain(|(name, _)| {
                callers.get(name).is_some_and(|it| it.issuer.is_none() || !it.keys.is_empty())
            });
            for NameBearer { subject, names: borne, .. } in store.name_bearers().await? {
                names.extend(borne.into_iter().map(|name| (name, false)).chain([(subject, true)]));
            }
        }
    }
    Ok(names)
}
