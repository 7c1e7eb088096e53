//! Names that differ only in letter case. Some JSON readers take `Amount` for `amount`, so a rule about
//! the one could be got round by sending the other.

use crate::{
    contract::schema::{Place, Step, declared},
    json::{Kind, Raw, pointer_token},
};

pub fn fold(name: &str) -> String {
    name.to_uppercase().to_lowercase()
}

/// The pointer of a member, at any depth, that passes for one that `rule` names and that `known` does
/// not declare in its own right.
pub fn find(value: Raw<'_>, rule: &Place<'_>, known: &Place<'_>) -> Option<String> {
    rule.all().next()?;
    let inside = |part: Raw<'_>, step: Step<'_>| match part.kind() {
        Kind::Object | Kind::Array => find(part, &rule.step(step), &known.step(step)),
        _ => None,
    };
    if value.kind() == Kind::Array {
        let in_element = |(at, element)| Some(format!("/{at}{}", inside(element, Step::Element(at))?));
        return value.elements().enumerate().find_map(in_element);
    }
    let named: Vec<&str> = rule.all().flat_map(declared).collect();
    let folded: Vec<String> = named.iter().copied().map(fold).collect();
    value.members().find_map(|(name, member)| {
        let is_lookalike =
            !named.contains(&&*name) && folded.contains(&fold(&name)) && !known.names().contains(&*name);
        let rest = if is_lookalike { String::new() } else { inside(member, Step::Member(&name))? };
        Some(format!("/{}{rest}", pointer_token(&name)))
    })
}
