//! What counts as a definition in each language, in the words of its tree-sitter grammar.

use tree_sitter::Node;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Tsx,
    Go,
    Java,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Type,
    Function,
    Module,
    Value,
    /// It only lends its name to what it holds, as Rust's `impl` does.
    Scope,
}

pub struct Definition {
    pub kind: Kind,
    pub name: String,
    /// The row of the name, below any annotations.
    pub row: usize,
}

impl Language {
    pub fn of(path: &str) -> Option<Self> {
        Some(match path.rsplit_once('.')?.1 {
            "rs" => Self::Rust,
            "py" | "pyi" => Self::Python,
            "js" | "jsx" | "mjs" | "cjs" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "tsx" => Self::Tsx,
            "go" => Self::Go,
            "java" => Self::Java,
            _ => return None,
        })
    }

    pub fn grammar(self) -> tree_sitter::Language {
        tree_sitter::Language::new(match self {
            Self::Rust => tree_sitter_rust::LANGUAGE,
            Self::Python => tree_sitter_python::LANGUAGE,
            Self::JavaScript => tree_sitter_javascript::LANGUAGE,
            Self::TypeScript => tree_sitter_typescript::LANGUAGE_TYPESCRIPT,
            Self::Tsx => tree_sitter_typescript::LANGUAGE_TSX,
            Self::Go => tree_sitter_go::LANGUAGE,
            Self::Java => tree_sitter_java::LANGUAGE,
        })
    }

    pub fn definition(self, node: Node<'_>, source: &str) -> Option<Definition> {
        let text = |node: Node<'_>| source.get(node.byte_range()).unwrap_or_default();
        let (kind, name) = match self {
            Self::Rust => rust(node),
            Self::Python => python(node),
            Self::JavaScript | Self::TypeScript | Self::Tsx => script(node, source),
            Self::Go => go(node),
            Self::Java => java(node),
        }?;
        let own = text(name).trim_matches(['"', '\'']).replace(".prototype.", ".");
        let own = ["module.exports.", "exports.", "this."]
            .iter()
            .find_map(|it| own.strip_prefix(it))
            .unwrap_or(&own);
        let receiver =
            (self == Self::Go).then(|| node.child_by_field_name("receiver")?.named_child(0)).flatten();
        let qualified = match receiver {
            Some(receiver) => format!("{}.{own}", text(bare_type(receiver))),
            None => own.to_owned(),
        };
        Some(Definition { kind, name: qualified, row: name.start_position().row })
    }

    /// Whether a node of this kind only wraps a definition, so that the comment above is the definition's.
    pub fn wraps(self, kind: &str) -> bool {
        match self {
            Self::Rust => false,
            Self::Python => matches!(kind, "decorated_definition" | "block" | "expression_statement"),
            Self::Go => matches!(kind, "type_declaration" | "const_declaration" | "var_declaration"),
            Self::Java => matches!(kind, "field_declaration" | "constant_declaration"),
            Self::JavaScript | Self::TypeScript | Self::Tsx => matches!(
                kind,
                "export_statement"
                    | "lexical_declaration"
                    | "variable_declaration"
                    | "ambient_declaration"
                    | "expression_statement"
            ),
        }
    }
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Type | Self::Scope => "type",
            Self::Function => "function",
            Self::Module => "module",
            Self::Value => "value",
        }
    }
}

/// Whether a node of this kind belongs to the definition below it.
pub fn is_preamble(kind: &str) -> bool {
    matches!(kind, "comment" | "line_comment" | "block_comment" | "attribute_item" | "decorator")
}

pub fn is_closure(kind: &str) -> bool {
    matches!(
        kind,
        "arrow_function"
            | "function_expression"
            | "generator_function"
            | "func_literal"
            | "lambda_expression"
    )
}

fn rust(node: Node<'_>) -> Option<(Kind, Node<'_>)> {
    let kind = match node.kind() {
        "function_item" | "function_signature_item" | "macro_definition" => Kind::Function,
        "struct_item" | "enum_item" | "union_item" | "trait_item" | "type_item" => Kind::Type,
        "const_item" | "static_item" | "enum_variant" => Kind::Value,
        "mod_item" => node.child_by_field_name("body").map(|_| Kind::Module)?,
        "impl_item" => return Some((Kind::Scope, bare_type(node))),
        _ => return None,
    };
    Some((kind, node.child_by_field_name("name")?))
}

fn python(node: Node<'_>) -> Option<(Kind, Node<'_>)> {
    match node.kind() {
        "function_definition" => Some((Kind::Function, node.child_by_field_name("name")?)),
        "class_definition" => Some((Kind::Type, node.child_by_field_name("name")?)),
        "assignment" => Some((Kind::Value, node.child_by_field_name("left").filter(is_plain)?)),
        _ => None,
    }
}

fn script<'t>(node: Node<'t>, source: &str) -> Option<(Kind, Node<'t>)> {
    let field = |name: &str| node.child_by_field_name(name);
    let holds_function = |name: &str| field(name).is_some_and(|value| is_closure(value.kind()));
    let is_import =
        |value: Node<'_>| source.get(value.byte_range()).is_some_and(|it| it.starts_with("require("));
    let (kind, name) = match node.kind() {
        "function_declaration" | "generator_function_declaration" | "function_signature" => {
            (Kind::Function, "name")
        }
        "method_definition" | "method_signature" | "abstract_method_signature" => (Kind::Function, "name"),
        "class_declaration" | "abstract_class_declaration" | "interface_declaration" => (Kind::Type, "name"),
        "type_alias_declaration" | "enum_declaration" => (Kind::Type, "name"),
        "internal_module" | "module" => (Kind::Module, "name"),
        "variable_declarator" | "public_field_definition" if holds_function("value") => {
            (Kind::Function, "name")
        }
        "field_definition" if holds_function("value") => (Kind::Function, "property"),
        "pair" if holds_function("value") => (Kind::Function, "key"),
        "assignment_expression" if holds_function("right") => (Kind::Function, "left"),
        "variable_declarator" if !field("value").is_some_and(is_import) => {
            return Some((Kind::Value, field("name").filter(is_plain)?));
        }
        _ => return None,
    };
    Some((kind, field(name)?))
}

fn go(node: Node<'_>) -> Option<(Kind, Node<'_>)> {
    let kind = match node.kind() {
        "function_declaration" | "method_declaration" | "method_elem" => Kind::Function,
        "type_spec" | "type_alias" => Kind::Type,
        "const_spec" | "var_spec" => Kind::Value,
        _ => return None,
    };
    Some((kind, node.child_by_field_name("name")?))
}

fn java(node: Node<'_>) -> Option<(Kind, Node<'_>)> {
    let kind = match node.kind() {
        "method_declaration" | "constructor_declaration" => Kind::Function,
        "class_declaration" | "interface_declaration" | "enum_declaration" => Kind::Type,
        "record_declaration" | "annotation_type_declaration" => Kind::Type,
        "variable_declarator" | "enum_constant" => Kind::Value,
        _ => return None,
    };
    Some((kind, node.child_by_field_name("name")?))
}

fn is_plain(name: &Node<'_>) -> bool {
    name.kind() == "identifier"
}

/// `Ledger` in `impl<T> Trait for &books::Ledger<T>` and in `l *Ledger[T]`.
fn bare_type(outer: Node<'_>) -> Node<'_> {
    let inward = std::iter::successors(Some(outer), |node| match node.kind() {
        "scoped_type_identifier" => node.child_by_field_name("name"),
        "pointer_type" => node.child_by_field_name("type").or_else(|| node.named_child(0)),
        _ => node.child_by_field_name("type"),
    });
    inward.last().unwrap_or(outer)
}
