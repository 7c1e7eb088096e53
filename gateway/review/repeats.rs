//! Offering `repeats = "keyed-only"` for browser-like tools. The vendor picks a tool's name, so the name
//! only ever prompts the offer, and the reviewer decides.

use super::Selection;
use crate::{
    config::Config,
    model::{ItemId, ItemKind, ItemPattern, SideEffect, text},
    pins::Pins,
};

/// As a name's first word, these mark a whole family of tools.
const FAMILIES: &[&str] =
    &["browser", "computer", "keyboard", "mouse", "playwright", "puppeteer", "selenium"];
/// Anywhere in a name.
const ACTIONS: &[&str] = &["click", "dblclick", "hotkey", "hover", "keypress", "navigate", "scroll"];
/// Only as the whole name, or next to one of `TARGETS`: `reload_card` and `charge_back` move money.
const AMBIGUOUS_ACTIONS: &[&str] =
    &["back", "drag", "forward", "key", "press", "redo", "reload", "swipe", "tap", "type", "undo"];
const TARGETS: &[&str] = &["button", "element", "go", "page", "press", "screen", "tab", "text"];
/// Products whose names start with "click".
const CLICK_PRODUCTS: &[&str] = &["house", "send", "up"];

/// Whether to offer it for this item. With no class yet, the reviewer may still give it a ledgered one.
pub fn is_offered(config: &Config, id: &ItemId, class: Option<SideEffect>) -> bool {
    let is_undecided = || {
        let patterns = [ItemPattern::Item(id.clone()), ItemPattern::Upstream(id.upstream.clone())];
        let rules = || patterns.iter().filter_map(|pattern| config.policies.access.get(pattern));
        rules().all(|rule| rule.repeats.is_none()) && rules().find_map(|rule| rule.require_key) != Some(true)
    };
    id.kind == ItemKind::Tool
        && class.is_none_or(SideEffect::is_ledgered)
        && is_browser_like(&id.name)
        && is_undecided()
}

/// The pinned tools that it would be offered for. A review does not ask about them while they stay unchanged.
pub fn undecided<'p>(config: &Config, pins: &'p Pins, selection: &Selection) -> Vec<&'p ItemId> {
    pins.items()
        .filter(|item| selection.contains(&item.id))
        .filter(|item| item.newest().is_some_and(|pin| is_offered(config, &item.id, Some(pin.side_effect))))
        .map(|item| &item.id)
        .collect()
}

fn is_browser_like(name: &str) -> bool {
    let words: Vec<_> = text::split_words(name).map(str::to_lowercase).collect();
    let is_among = |list: &[&str], at: usize| words.get(at).is_some_and(|word| list.contains(&word.as_str()));
    let is_action = |at: usize| {
        let is_product = words[at] == "click" && is_among(CLICK_PRODUCTS, at + 1);
        let has_target = || (0..words.len()).any(|other| other.abs_diff(at) == 1 && is_among(TARGETS, other));
        is_among(ACTIONS, at) && !is_product
            || is_among(AMBIGUOUS_ACTIONS, at) && (words.len() == 1 || has_target())
    };
    is_among(FAMILIES, 0) || (0..words.len()).any(is_action)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn browser_actions_are_told_from_names_that_share_a_word() {
        let browser_like = "click left_click browser_select_option pressKey press-button scrollDown goBack \
            navigate_back go_forward reload_page type_text tap computer mouse_move";
        for name in browser_like.split(' ') {
            assert!(is_browser_like(name), "{name}");
        }
        let others = "transfer charge_back reload_card swipe_card tap_to_pay forward_email rotate_key \
            publish_press_release createClickUpTask ClickHouse_insert order_keyboard create_page _";
        for name in others.split(' ') {
            assert!(!is_browser_like(name), "{name}");
        }
    }
}
