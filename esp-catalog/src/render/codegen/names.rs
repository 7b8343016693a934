//! Rust's names for what a schema names.

use std::collections::BTreeSet;

use heck::{ToSnakeCase, ToUpperCamelCase};

/// What generated code uses without a path, and what the derives know by name.
const TYPES: &str =
    "Box Decimal Default Err From None Ok Option PhantomData Result Self Some String Vec";

/// A raw identifier can spell these.
const KEYWORDS: &str = "abstract as async await become box break const continue do dyn else enum \
    extern false final fn for gen if impl in let loop macro match mod move mut override priv pub \
    ref return static struct trait true try type typeof unsafe unsized use virtual where while yield";

/// The names that are taken in one scope.
pub(super) struct Names(BTreeSet<String>);

impl Names {
    pub(super) fn of_types() -> Self {
        Self::without(TYPES)
    }

    pub(super) fn of_variants() -> Self {
        Self::without("Self")
    }

    pub(super) fn of_fields() -> Self {
        Self::without("crate self super")
    }

    fn without(reserved: &str) -> Self {
        Self(reserved.split(' ').map(Into::into).collect())
    }

    /// A name for a type or a variant: from `words`, or if that is taken, from `longer`.
    pub(super) fn camel(&mut self, words: &str, longer: &str) -> String {
        let [wanted, longer] =
            [words, longer].map(|it| begun(ascii(it).to_upper_camel_case(), "N"));
        let numbered = (2..).map(|number| format!("{wanted}{number}"));
        self.first_free([wanted.clone(), longer].into_iter().chain(numbered))
    }

    pub(super) fn snake(&mut self, words: &str) -> String {
        let wanted = begun(ascii(words).to_snake_case(), "n");
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let name = self.first_free([wanted.clone()].into_iter().chain(numbered));
        let is_keyword = KEYWORDS.split(' ').any(|keyword| keyword == name);
        if is_keyword {
            format!("r#{name}")
        } else {
            name
        }
    }

    fn first_free(&mut self, mut candidates: impl Iterator<Item = String>) -> String {
        candidates
            .find(|name| self.0.insert(name.clone()))
            .unwrap_or_default()
    }
}

fn begun(name: String, letter: &str) -> String {
    match name.starts_with(|c: char| c.is_ascii_alphabetic()) {
        true => name,
        false => format!("{letter}{name}"),
    }
}

fn ascii(words: &str) -> String {
    words.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

/// The end of a dotted name, which says the most: `order.placed` of `com.acme.order.placed`.
pub(super) fn last_two(name: &str) -> &str {
    let dot = name.rmatch_indices('.').nth(1);
    dot.map_or(name, |(at, _)| &name[at + 1..])
}

/// Whether the derives take this as one part of an Avro name. Schemas from elsewhere are laxer.
pub(super) fn is_wire_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && ascii(name) == name
}

/// The nearest full name that the derives take. A writer's type still matches by its simple name.
pub(super) fn wire_name(full: &str) -> String {
    let parts = full.split('.').filter(|part| !part.is_empty()).map(ascii);
    let parts = parts.map(|part| {
        if is_wire_name(&part) {
            part
        } else {
            format!("_{part}")
        }
    });
    parts.collect::<Vec<_>>().join(".")
}

/// The aliases that the derives take: each once, and none that is `taken` as a name. A name comes
/// before an alias in resolution, so those could never match.
pub(super) fn usable_aliases(aliases: &[String], taken: &mut BTreeSet<String>) -> Vec<String> {
    let aliases = aliases.iter().map(|alias| wire_name(alias));
    aliases
        .filter(|alias| !alias.is_empty() && taken.insert(alias.clone()))
        .collect()
}
