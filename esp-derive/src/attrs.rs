//! Reading the attributes that every derive has: doc comments and keys.

use syn::meta::ParseNestedMeta;
use syn::{Attribute, Expr, ExprLit, Lit, Meta};

/// The doc comment as text, or `None` if it is absent or blank.
pub(crate) fn doc(attrs: &[Attribute]) -> Option<String> {
    let mut lines = Vec::new();
    for attr in attrs.iter().filter(|attr| attr.path().is_ident("doc")) {
        if let Meta::NameValue(pair) = &attr.meta
            && let Expr::Lit(ExprLit {
                lit: Lit::Str(text),
                ..
            }) = &pair.value
        {
            for line in text.value().split('\n') {
                lines.push(line.strip_prefix(' ').unwrap_or(line).trim_end().to_owned());
            }
        }
    }
    Some(lines.join("\n").trim().to_owned()).filter(|doc| !doc.is_empty())
}

/// Calls `read` for each key of each `#[name(..)]` attribute.
pub(crate) fn for_each_key(
    attrs: &[Attribute],
    name: &str,
    mut read: impl FnMut(&str, &ParseNestedMeta<'_>) -> syn::Result<()>,
) -> syn::Result<()> {
    for attr in attrs.iter().filter(|attr| attr.path().is_ident(name)) {
        attr.parse_nested_meta(|meta| read(&meta.path.require_ident()?.to_string(), &meta))?;
    }
    Ok(())
}

/// Stores the value of a key that may be given only once.
pub(crate) fn set_once<T>(
    slot: &mut Option<T>,
    value: T,
    key: &ParseNestedMeta<'_>,
) -> syn::Result<()> {
    match slot.replace(value) {
        None => Ok(()),
        Some(_) => Err(key.error("this key is given twice; remove one")),
    }
}
