//! The `Data` derive, which the `Event` and `Action` derives also host.

mod ast;
mod bounds;
mod expand;
mod fields;
mod parse;
mod validate;

use proc_macro2::{Span, TokenStream};
use syn::{DeriveInput, LitStr, Member, Type};

pub(crate) use expand::fallback;
pub(crate) use fields::optional;

/// Another derive that implements `Data` for its struct, and reads the container's attributes itself.
#[derive(Clone)]
pub(crate) struct Host {
    /// The attribute that holds the keys of fields, in place of `data`.
    pub(crate) attribute: &'static str,
    /// The record's full name.
    pub(crate) name: LitStr,
    pub(crate) aliases: Vec<LitStr>,
    /// Bare keys on fields that mean something only to the host.
    pub(crate) field_flags: &'static [&'static str],
    /// What a newtype's one field is called, if not `value`. A hosted type is always a record.
    pub(crate) newtype_field: Option<&'static str>,
}

/// A field of a hosted struct.
pub(crate) struct HostedField {
    pub(crate) member: Member,
    /// Its name on the wire.
    pub(crate) name: String,
    pub(crate) ty: Type,
    /// Those of the host's `field_flags` that the field has.
    pub(crate) flags: Vec<(&'static str, Span)>,
    /// Where the field is marked `sensitive`, if it is.
    pub(crate) sensitive: Option<Span>,
}

/// Implements `Data` for `input`.
pub(crate) fn expand(input: &DeriveInput, host: Option<Host>) -> syn::Result<TokenStream> {
    let item = parse::item(input, host.as_ref())?;
    validate::item(&item)?;
    Ok(expand::item(&item))
}

/// Lists the fields of a hosted struct, without its `PhantomData`. Only the host's `attribute` and
/// `field_flags` matter here.
pub(crate) fn hosted_fields(input: &DeriveInput, host: &Host) -> syn::Result<Vec<HostedField>> {
    let item = parse::item(input, Some(host))?;
    let fields = item.fields().map(|field| HostedField {
        member: field.member.clone(),
        name: field.naming.name.value(),
        ty: field.ty.clone(),
        flags: field.flags.clone(),
        sensitive: field.sensitive,
    });
    Ok(fields.collect())
}
