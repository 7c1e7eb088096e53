//! Tables whose keys we choose. One declaration serves the reader, its reports and the JSON Schema.

use std::marker::PhantomData;

use serde_json::Value as Json;
use toml_edit::TableLike;

use super::{
    field::Field,
    source::Source,
    values::{Kind, Map},
};
use crate::model::text;

/// Declares a table, as a struct with a [`Setting`] for each key. A key that nothing reads is dead code.
///
/// ```ignore
/// keys! {
///     /// The table's description, unless its key has one
///     #[refuses(["type"], "is detected", "remove it")]  // keys that mean something elsewhere
///     #[schema({"minProperties": 1})]                   // further keywords
///     ScannerKeys {
///         /// The key's description
///         #[required = "what to do if it is missing"]
///         #[example = "https://example.com"]
///         url: WebAddress,                              // a `Kind`, another table, or a `Map` of either
///         /// For its answer
///         timeout: Time = Duration::from_secs(5),       // with its default
///         ..http: HttpKeys<'a>,                         // keys that several tables share
///     }
/// }
/// ```
macro_rules! keys {
    (
        $(#[doc = $about:literal])?
        $(#[refuses($refused:expr, $why:literal, $advice:literal)])?
        $(#[schema($keywords:tt)])?
        $vis:vis $name:ident {
            $(
                $(#[doc = $description:literal])*
                $(#[required = $help:expr])?
                $(#[example = $example:literal])?
                $key:ident: $kind:ty $(= $default:expr)?,
            )*
            $(..$group:ident: $shared:ty,)?
        }
    ) => {
        $vis struct $name<'a> {
            $($key: super::keys::Setting<'a, $kind $(, keys!(@maker $kind, $default))?>,)*
            $($group: $shared,)?
        }

        impl<'a> super::keys::Keys<'a> for $name<'a> {
            const TABLE: &'static super::keys::Table = &super::keys::Table {
                description: concat!($($about)?),
                keys: &[$(super::keys::Key {
                    name: stringify!($key),
                    description: concat!($($description),*),
                    schema: <$kind as super::schema::Schema>::schema,
                    default: keys!(@option $(|| <$kind as super::values::Kind>::spell(&$default))?),
                    example: keys!(@option $($example)?),
                    if_missing: keys!(@option $(|| String::from($help))?),
                }),*],
                shared: keys!(@option $(<$shared as super::keys::Keys>::TABLE)?),
                refusal: keys!(@option $(super::keys::Refusal { keys: &$refused, why: $why, help: $advice })?),
                keywords: keys!(@option $(|| serde_json::json!($keywords))?),
            };

            fn from_fields(find: &dyn Fn(&str) -> Option<super::field::Field<'a>>) -> Self {
                Self {
                    $($key: super::keys::Setting::<$kind>::new(find(stringify!($key)))$(.or(|| $default))?,)*
                    $($group: <$shared as super::keys::Keys>::from_fields(find),)?
                }
            }
        }

        impl<'a> super::schema::Schema for $name<'a> {
            fn schema() -> serde_json::Value {
                super::schema::of_table(<Self as super::keys::Keys<'a>>::TABLE)
            }
        }
    };
    (@maker $kind:ty, $default:expr) => { fn() -> <$kind as super::values::Kind>::Value };
    (@option) => { None };
    (@option $value:expr) => { Some($value) };
}

pub(super) use keys;

/// What [`keys!`] declares.
pub struct Table {
    pub description: &'static str,
    pub keys: &'static [Key],
    pub shared: Option<&'static Table>,
    pub refusal: Option<Refusal>,
    pub keywords: Option<fn() -> Json>,
}

pub struct Key {
    pub name: &'static str,
    pub description: &'static str,
    pub schema: fn() -> Json,
    pub default: Option<fn() -> Json>,
    pub example: Option<&'static str>,
    /// The help for a key that is required.
    pub if_missing: Option<fn() -> String>,
}

pub struct Refusal {
    pub keys: &'static [&'static str],
    pub why: &'static str,
    pub help: &'static str,
}

/// A declared table, as one place in a file has it. Opening it reports its unknown and missing keys.
pub trait Keys<'a>: Sized {
    const TABLE: &'static Table;

    fn from_fields(find: &dyn Fn(&str) -> Option<Field<'a>>) -> Self;

    fn open(field: Field<'a>) -> Option<Self> {
        Some(Self::under(field, field.table_like()?))
    }

    /// For one of the tables that `owner` lists.
    fn under(owner: Field<'a>, table: &'a dyn TableLike) -> Self {
        Self::TABLE.report_missing_keys(owner, table);
        Self::TABLE.report_unknown_keys(owner.source, table);
        Self::from_fields(&|key| Field::find(owner.source, table, key))
    }

    fn of_file(source: &'a Source<'a>) -> Self {
        Self::TABLE.report_unknown_keys(source, source.root());
        Self::from_fields(&|key| Field::find(source, source.root(), key))
    }

    fn absent() -> Self {
        Self::from_fields(&|_| None)
    }
}

impl Table {
    pub fn all_keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::successors(Some(self), |table| table.shared).flat_map(|table| table.keys)
    }

    fn report_missing_keys(&self, owner: Field<'_>, table: &dyn TableLike) {
        for key in self.all_keys() {
            if let Some(help) = key.if_missing.filter(|_| !table.contains_key(key.name)) {
                owner.lacks::<()>(&format!("`{}`", key.name), help());
            }
        }
    }

    fn report_unknown_keys<'a>(&self, source: &'a Source<'a>, table: &'a dyn TableLike) {
        let known = || self.all_keys().map(|key| key.name);
        for field in Field::all(source, table).filter(|field| known().all(|key| key != field.name())) {
            if let Some(refusal) = self.refusal.as_ref().filter(|it| it.keys.contains(&field.name())) {
                refuse(&[Some(field)], refusal.why, refusal.help);
                continue;
            }
            let help = match text::nearest(&field.name().to_lowercase(), known()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("the keys here are {}", Vec::from_iter(known()).join(", ")),
            };
            field.bad_key::<()>(format!("unknown key `{}`", text::clip(field.name(), 100)), help);
        }
    }
}

/// Reports those that are written. `why` finishes the sentence "`KEY` …".
pub fn refuse(fields: &[Option<Field<'_>>], why: &str, help: &str) {
    for field in fields.iter().flatten() {
        field.bad_key::<()>(format!("`{}` {why}", field.name()), help);
    }
}

/// One key of kind `K`, whose value is checked when it is read. `D` makes its default, if it has one.
pub struct Setting<'a, K, D = ()> {
    /// `None` if the key is not written.
    pub field: Option<Field<'a>>,
    default: D,
    kind: PhantomData<K>,
}

impl<'a, K> Setting<'a, K> {
    pub fn new(field: Option<Field<'a>>) -> Self {
        Self { field, default: (), kind: PhantomData }
    }
}

impl<'a, K: Kind> Setting<'a, K> {
    pub fn or(self, default: fn() -> K::Value) -> Setting<'a, K, fn() -> K::Value> {
        Setting { field: self.field, default, kind: PhantomData }
    }

    pub fn get(&self) -> Option<K::Value> {
        K::read(self.field?)
    }

    /// For a rule that the kind does not know. `check` reports what it refuses.
    pub fn checked<T>(&self, check: impl FnOnce(Field<'a>, K::Value) -> Option<T>) -> Option<T> {
        check(self.field?, self.get()?)
    }
}

impl<'a, K: Kind> Setting<'a, K, fn() -> K::Value> {
    pub fn get(&self) -> K::Value {
        self.field.and_then(K::read).unwrap_or_else(self.default)
    }

    /// For a rule that the kind does not know. `check` reports what it refuses, and never sees the default.
    pub fn checked(&self, check: impl FnOnce(Field<'a>, K::Value) -> Option<K::Value>) -> K::Value {
        self.field.and_then(|field| check(field, K::read(field)?)).unwrap_or_else(self.default)
    }
}

impl<'a, K: Keys<'a>> Setting<'a, K> {
    pub fn table(&self) -> Option<(Field<'a>, K)> {
        self.field.zip(self.field.and_then(K::open))
    }

    /// For a table that means the same empty as absent.
    pub fn section(&self) -> K {
        self.field.and_then(K::open).unwrap_or_else(K::absent)
    }
}

impl<'a, K> Setting<'a, Map<K>> {
    pub fn entries(&self) -> impl Iterator<Item = Field<'a>> + use<'a, K> {
        self.field.into_iter().flat_map(Field::entries)
    }
}

impl<'a, K: Kind> Setting<'a, Map<K>> {
    pub fn values(&self) -> impl Iterator<Item = (Field<'a>, Option<K::Value>)> + use<'a, K> {
        self.entries().map(|field| (field, K::read(field)))
    }
}

impl<'a, K: Keys<'a>> Setting<'a, Map<K>> {
    pub fn tables(&self) -> impl Iterator<Item = (Field<'a>, Option<K>)> + use<'a, K> {
        self.entries().map(|field| (field, K::open(field)))
    }
}
