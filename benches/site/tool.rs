//! A tool of the size and shape that vendors publish.

use serde_json::{Value, json};

/// No two take the same arguments, so nothing but their output schema can be shared. The second release rewords
/// them all; it also widens one in ten and breaks one in ten.
pub fn tool(upstream: &str, number: usize, release: usize) -> Value {
    let subject = format!("the ledger {number} of {upstream}");
    let verb = if release == 1 { "Finds the entries" } else { "Searches for the postings" };
    let most = match (release, number % 10) {
        (2, 0) => 50,
        (2, 1) => 5000,
        _ => 100 + number,
    };
    let most_tags = 10 + upstream.trim_start_matches(char::is_alphabetic).parse().unwrap_or(0_usize);
    let about =
        |what: &str| format!("The {what} to look for in {subject}. Leave it out to match any {what}.");
    json!({
        "name": format!("search_ledger_{number}"),
        "description": format!(
            "{verb} in {subject} that match every given filter, newest first. Each has its amount, its \
             counterparty and the date on which it was booked. Pending entries are left out until they settle, \
             which can take two working days. Do not use this tool when you already have an entry's id."
        ),
        "inputSchema": {
            "type": "object",
            "properties": {
                "account": {"type": "string", "pattern": "^[A-Z]{2}[0-9]{8}$", "description": about("account")},
                "state": {"type": "string", "enum": ["booked", "reversed", "disputed"], "description": about("state")},
                "tags": {"type": "array", "items": {"type": "string"}, "maxItems": most_tags, "description": about("tags")},
                "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "description": about("note")},
                "period": {
                    "type": "object",
                    "properties": {"from": {"type": "string"}, "to": {"type": "string"}},
                    "description": about("period"),
                },
                "limit": {"type": "integer", "minimum": 1, "maximum": most, "default": 20},
            },
            "required": ["account"],
        },
        "outputSchema": {"type": "object", "properties": {"entries": {"type": "array"}}, "required": ["entries"]},
        "annotations": {"readOnlyHint": true},
    })
}
