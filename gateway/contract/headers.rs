//! Arguments that a tool wants repeated in `Mcp-Param-*` headers.

use super::schema::{entries, quoted, types, visit};
use crate::json::Value;

const KEYWORD: &str = "x-mcp-header";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HeaderParam {
    /// What follows `Mcp-Param-`.
    pub header: String,
    /// The members that lead from the arguments to the value.
    pub path: Vec<String>,
}

/// The error says which of the protocol's rules an annotation breaks.
pub fn header_params(schema: &Value) -> Result<Vec<HeaderParam>, String> {
    let mut params = Vec::new();
    collect(schema, &mut Vec::new(), &mut params)?;
    let mut annotated = 0;
    visit(schema, "", &mut |_, part| annotated += usize::from(part.get(KEYWORD).is_some()));
    if annotated > params.len() {
        return Err(format!("`{KEYWORD}` stands where `properties` alone do not lead"));
    }
    Ok(params)
}

fn collect<'a>(
    schema: &'a Value,
    path: &mut Vec<&'a str>,
    params: &mut Vec<HeaderParam>,
) -> Result<(), String> {
    for (name, property) in entries(schema, "properties") {
        path.push(name);
        if let Some(annotation) = property.get(KEYWORD) {
            let fault = |why| format!("the `{KEYWORD}` of {} {why}", quoted(name));
            let header = annotation.as_str().filter(|text| is_token(text));
            let header = header.ok_or_else(|| fault("is not a valid header name"))?;
            if !is_primitive(property) {
                return Err(fault("needs the type string, integer or boolean"));
            }
            if params.iter().any(|other| other.header.eq_ignore_ascii_case(header)) {
                return Err(fault("repeats another"));
            }
            params.push(HeaderParam {
                header: header.into(),
                path: path.iter().map(|&key| key.into()).collect(),
            });
        }
        collect(property, path, params)?;
        path.pop();
    }
    Ok(())
}

fn is_token(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
}

fn is_primitive(property: &Value) -> bool {
    let mut types = types(property).filter(|name| *name != "null").peekable();
    types.peek().is_some() && types.all(|name| matches!(name, "string" | "integer" | "boolean"))
}
