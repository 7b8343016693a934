//! From a valid [`Item`] to its impl.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{DeriveInput, Generics, Ident};

use super::ast::{Fields, Item, Naming, Shape, Variant};
use super::bounds;
use super::fields::{self, binding, code, codec, optional};

/// The bodies of the trait's methods. `None` keeps the provided one.
#[derive(Default)]
struct Methods {
    describe: TokenStream,
    encode: TokenStream,
    decode: TokenStream,
    show: TokenStream,
    convert: Option<TokenStream>,
    encode_branch: Option<TokenStream>,
    decode_branch: Option<TokenStream>,
    absent: Option<TokenStream>,
    id: Option<TokenStream>,
}

pub(super) fn item(item: &Item<'_>) -> TokenStream {
    let methods = match &item.shape {
        Shape::Record(fields) => record(item, fields),
        Shape::Newtype(fields) => newtype(item, fields),
        Shape::Symbols(variants) => symbols(item, variants),
        Shape::Union(variants) => union(item, variants),
        Shape::BareUnion(variants) => bare_union(variants),
    };
    implement(&item.input.ident, &bounds::infer(item), methods)
}

/// An impl to emit beside a compile error, so that the type's users do not add errors of their own.
pub(crate) fn fallback(input: &DeriveInput) -> TokenStream {
    if input.generics.lifetimes().next().is_some() {
        return TokenStream::new();
    }
    let never_runs = || quote!(::core::unreachable!());
    let methods = Methods {
        describe: never_runs(),
        encode: never_runs(),
        decode: never_runs(),
        show: never_runs(),
        ..Methods::default()
    };
    let generics = bounds::with_supertraits(&input.generics);
    implement(&input.ident, &generics, methods)
}

fn implement(ident: &Ident, generics: &Generics, methods: Methods) -> TokenStream {
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let result = |ok| code!(::core::result::Result<#ok, ::esp_core::__private::avro::Error>);
    let (node, unit, this) = (
        result(code!(__avro::NodeId)),
        result(code!(())),
        result(code!(Self)),
    );
    let (out, input) = (
        code!(__out: &mut __avro::Output<'_>),
        code!(__input: &mut __avro::Input<'_>),
    );
    let usize = code!(::core::primitive::usize);
    let Methods { describe, show, .. } = methods;
    let hot = [
        (
            code!(avro_encode(__value: &Self, #out) -> #unit),
            Some(methods.encode),
        ),
        (code!(avro_decode(#input) -> #this), Some(methods.decode)),
        (
            code!(avro_convert(__step: &__avro::Step, #input) -> #this),
            methods.convert,
        ),
        (
            code!(avro_encode_branch(__value: &Self, __first: #usize, #out) -> #unit),
            methods.encode_branch,
        ),
        (
            code!(avro_decode_branch(__index: #usize, __step: __avro::StepId, #input) -> #this),
            methods.decode_branch,
        ),
        (code!(avro_absent() -> #this), methods.absent),
        (
            code!(avro_id(__value: &Self) -> ::core::option::Option<__avro::Cow<'_, ::core::primitive::str>>),
            methods.id,
        ),
    ];
    let hot = (hot.into_iter())
        .filter_map(|(signature, body)| body.map(|body| code!(#[inline] fn #signature { #body })));
    code! {
        const _: () = {
            use ::esp_core::__private::avro::__private as __avro;

            #[automatically_derived]
            impl #impl_generics ::esp_core::__private::avro::Data for #ident #type_generics
            #where_clause
            {
                fn avro_describe(__schema: &mut __avro::Builder) -> #node {
                    #describe
                }

                #(#hot)*

                fn avro_show(
                    __value: &Self,
                    __f: &mut ::core::fmt::Formatter<'_>,
                ) -> ::core::fmt::Result {
                    #show
                }
            }
        };
    }
}

fn type_decl(naming: &Naming) -> TokenStream {
    let naming = fields::naming(naming);
    code!(__avro::TypeDecl { #naming })
}

fn record(item: &Item<'_>, fields: &Fields<'_>) -> Methods {
    let path = code!(Self);
    let (decl, decls) = (type_decl(&item.naming), fields.describe());
    let pattern = fields.pattern(&path);
    let (encode, show) = (fields.encode(), fields.show(&item.input.ident));
    Methods {
        describe: code!(__schema.record::<Self>(&#decl, #decls)),
        encode: code!(let #pattern = __value; #encode),
        decode: fields.decode(&path),
        show: code!(let #pattern = __value; #show),
        convert: Some(fields.convert(&path)),
        ..Methods::default()
    }
}

fn newtype(item: &Item<'_>, fields: &Fields<'_>) -> Methods {
    let (path, inner) = (code!(Self), binding(0));
    let codec = codec(&fields.list[0]);
    let sensitive = fields.list[0].sensitive.is_some();
    let pattern = fields.pattern(&path);
    let unwrapped = |body| code!(let #pattern = __value; #body);
    let value = fields.construct(&path, [code!(#inner)]);
    let wrapped = |call| code!(#codec::#call.map(|#inner| #value));
    Methods {
        describe: code!(__schema.newtype::<Self>(#sensitive, #codec::avro_describe)),
        encode: unwrapped(code!(#codec::avro_encode(#inner, __out))),
        decode: wrapped(code!(avro_decode(__input))),
        show: unwrapped(fields.show(&item.input.ident)),
        convert: Some(wrapped(code!(avro_convert(__step, __input)))),
        encode_branch: Some(unwrapped(
            code!(#codec::avro_encode_branch(#inner, __first, __out)),
        )),
        decode_branch: Some(wrapped(code!(avro_decode_branch(__index, __step, __input)))),
        absent: Some(wrapped(code!(avro_absent()))),
        id: Some(unwrapped(code!(#codec::avro_id(#inner)))),
    }
}

/// Matches `__value`, with an arm for each variant that binds its fields.
fn by_value(
    variants: &[Variant<'_>],
    body: impl Fn(usize, &Variant<'_>) -> TokenStream,
) -> TokenStream {
    let arms = variants.iter().enumerate().map(|(index, variant)| {
        let ident = variant.ident;
        let pattern = variant.fields.pattern(&code!(Self::#ident));
        let body = body(index, variant);
        code!(#pattern => { #body })
    });
    code!(match __value { #(#arms)* })
}

/// Matches a position, with an arm for each variant that is given its path.
fn by_position(
    position: &TokenStream,
    variants: &[Variant<'_>],
    body: impl Fn(&TokenStream, &Fields<'_>) -> TokenStream,
) -> TokenStream {
    let arms = variants.iter().enumerate().map(|(index, variant)| {
        let ident = variant.ident;
        let body = body(&code!(Self::#ident), &variant.fields);
        code!(#index => { #body })
    });
    code!(match #position {
        #(#arms)*
        _ => ::core::result::Result::Err(__avro::Input::bad_index()),
    })
}

fn symbols(item: &Item<'_>, variants: &[Variant<'_>]) -> Methods {
    let decl = type_decl(&item.naming);
    let names = variants.iter().map(|variant| &variant.naming.name);
    let default = variants.iter().position(|it| it.default.is_some());
    let default = optional(default.map(|index| quote!(#index)));
    let position = by_value(variants, |index, _| quote!(#index));
    let read = |position| {
        by_position(&position, variants, |path, fields| {
            let value = fields.construct(path, []);
            code!(::core::result::Result::Ok(#value))
        })
    };
    Methods {
        describe: code!(__schema.enumeration::<Self>(&#decl, &[#(#names),*], #default)),
        encode: code!(__out.index(#position); ::core::result::Result::Ok(())),
        decode: read(code!(__input.index()?)),
        show: by_value(variants, |_, it| it.fields.show(it.ident)),
        convert: Some(read(code!(__input.symbol(__step)?))),
        ..Methods::default()
    }
}

fn union(item: &Item<'_>, variants: &[Variant<'_>]) -> Methods {
    let decl = type_decl(&item.naming);
    let decls = variants.iter().map(|variant| type_decl(&variant.naming));
    let fields = variants.iter().map(|variant| variant.fields.describe());
    let encode_branch = by_value(variants, |index, variant| {
        let encode = variant.fields.encode();
        code!(__out.index(__first + #index); #encode)
    });
    // A closure for each variant gives each its own stack frame. Unoptimised, one frame for all of
    // them would be as large as their sum, at every level of a recursive enum.
    let decode_branch = by_position(&code!(__index), variants, |path, fields| {
        let (decode, convert) = (fields.decode(path), fields.convert(path));
        code!(__input.read(__step, |__input| { #decode }, |__step, __input| { #convert }))
    });
    let describe = code!(__schema.variants::<Self>(&#decl, &[#((#decls, #fields)),*]));
    union_methods(variants, describe, encode_branch, decode_branch)
}

fn bare_union(variants: &[Variant<'_>]) -> Methods {
    let inner = binding(0);
    let fields = || variants.iter().flat_map(|variant| &variant.fields.list);
    let (marks, codecs) = (
        fields().map(|it| it.sensitive.is_some()),
        fields().map(codec),
    );
    let describe = code!(__schema.union::<Self>(&[#((#marks, #codecs::avro_describe)),*]));
    let encode_branch = by_value(variants, |index, variant| {
        let codec = codec(&variant.fields.list[0]);
        code!(__out.index(__first + #index); #codec::avro_encode(#inner, __out))
    });
    let decode_branch = by_position(&code!(__index), variants, |path, fields| {
        let (codec, value) = (
            codec(&fields.list[0]),
            fields.construct(path, [code!(#inner)]),
        );
        code!(#codec::avro_read(__step, __input).map(|#inner| #value))
    });
    union_methods(variants, describe, encode_branch, decode_branch)
}

fn union_methods(
    variants: &[Variant<'_>],
    describe: TokenStream,
    encode_branch: TokenStream,
    decode_branch: TokenStream,
) -> Methods {
    let this = code!(<Self as ::esp_core::__private::avro::Data>);
    Methods {
        describe,
        encode: code!(#this::avro_encode_branch(__value, 0, __out)),
        decode: code!(#this::avro_decode_branch(__input.index()?, __avro::StepId::SAME, __input)),
        show: by_value(variants, |_, it| it.fields.show(it.ident)),
        encode_branch: Some(encode_branch),
        decode_branch: Some(decode_branch),
        ..Methods::default()
    }
}
