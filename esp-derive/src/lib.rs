//! The derive macros of esp. Use them through `esp-core`, which re-exports them.
//!
//! ```
//! use esp_core::Context;
//!
//! #[derive(Context)]
//! #[context(name = "shop", team = "Shop", contact = "shop@example.com")]
//! struct Shop;
//!
//! assert_eq!(Shop::CONTRACT.name(), "shop");
//! ```

mod attrs;
mod data;
mod declare;

use proc_macro::TokenStream;
use syn::{DeriveInput, parse_macro_input};

/// Gives a struct or an enum an Avro form, so that it can be a field of an event.
///
/// | On | Keys of `#[data(..)]` |
/// |---|---|
/// | a struct or an enum | `name = "com.acme.Money"` (required, except on a newtype), `alias = ".."` |
/// | a field | `name`, `alias`, `default`, `default = expr`, `sensitive`, `person = field`, `unit = "cents"`, `scale = N`, `precision = N` |
/// | a variant | `name`; `default` in a plain enum; `alias` in one that carries data |
///
/// Doc comments become the schema's docs. `docs/reference/data-types.md` has the types and the rules.
///
/// `#[data(union)]` makes an enum a union of its variants' own types, with no name. An `Option` of an enum with data adds
/// `null` to the same union. `unit` is in the schema but not in the fingerprint. A string literal as a `default` goes through `From`.
///
/// ```
/// #[derive(esp_core::Data)]
/// #[data(name = "com.acme.Money")]
/// struct Money {
///     #[data(unit = "cents")]
///     amount: i64,
/// }
///
/// let schema = esp_core::registry::Schema::of::<Money>().unwrap();
/// assert_eq!(schema.name(), Some("com.acme.Money"));
/// ```
#[proc_macro_derive(Data, attributes(data))]
pub fn derive_data(input: TokenStream) -> TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    data::expand(&input, None)
        .unwrap_or_else(|error| {
            let mut tokens = error.into_compile_error();
            tokens.extend(data::fallback(&input));
            tokens
        })
        .into()
}

/// Declares a bounded context, which owns products and executes actions.
///
/// | Key of `#[context(..)]` | |
/// |---|---|
/// | `name = "order-management"` | Its name on the wire |
/// | `team = "Orders"` | Who answers for its events |
/// | `contact = "orders@example.com"` | How to reach them |
///
/// ```
/// # use esp_core::Context as _;
/// #[derive(esp_core::Context)]
/// #[context(name = "shop", team = "Shop", contact = "shop@example.com")]
/// struct Shop;
///
/// assert_eq!(Shop::CONTRACT.team(), "Shop");
/// ```
#[proc_macro_derive(Context, attributes(context))]
pub fn derive_context(input: TokenStream) -> TokenStream {
    declare::context::derive(&parse_macro_input!(input as DeriveInput)).into()
}

/// Declares an event product: a topic with an owner. Its doc comment is its meaning.
///
/// | Key of `#[product(..)]` | |
/// |---|---|
/// | `owner = OrderManagement` | The only context that may publish to it |
/// | `topic = "orders.lifecycle"` | Its topic, which a deployment may map |
/// | `ordered_by = "order"` | What kind of thing its subjects are |
/// | `retention = "30d"` | A duration, `"forever"` or `"compacted"` |
/// | `classification = internal` | `public`, `internal`, `confidential` or `restricted` |
/// | `purposes("billing", ..)` | Optional: what consumers may use it for |
/// | `name = ".."` | Optional: its name in the `source` attribute, if not the topic |
/// | `format = json` | Optional: JSON through serde, in place of Avro |
/// | `compatibility = backward` | Optional: the registry's level, if not `full_transitive` |
/// | `replay("rebuild", ..)` | Optional: the only replays allowed, of `reconstruction`, `analytical`, `rebuild`, `simulation` and `live` |
/// | `signed` | Optional: all of its events must be signed |
/// | `proposals` | It carries proposals, and nothing else |
/// | `partitions = 12` | Optional: its topic's partitions, if not 6 |
/// | `readers("billing", ..)` | Optional: the only other contexts that may read it |
/// | `derived_from(SomeEvent, ..)` | Optional: the events that it is computed from. It then needs the next three |
/// | `transformation = ".."`, `processing_version = ".."`, `quality = ".."` | What is done to them, by which code, and how far the result can be relied on |
/// | `authoritative_for("reporting", granted_by = "..")` | Optional, and may be repeated: a purpose for which a derived product counts as authoritative |
/// | `translated_from("legacy.orders", ..)` | Optional: the foreign topics from which a translator may form its events |
/// | `max_lag = "5s"`, `availability = "99.9%"` | Optional: its service levels |
/// | `guidance = ".."` | Optional: advice for consumers |
/// | `references("..", ..)` | Optional: where its terms are defined |
/// | `clarification = ".."` | Optional: why its wording changed though its meaning did not |
/// | `deprecated = ".."`, `sunset = "2030-06-30"` | Optional: what to use instead, and the day (UTC) from which it takes no events |
/// | `consume_only` | It is a copy of another team's declaration, and nobody can publish to it |
///
/// ```
/// # use esp_core::Product as _;
/// # #[derive(esp_core::Context)]
/// # #[context(name = "shop", team = "Shop", contact = "shop@example.com")]
/// # struct Shop;
/// /// Every accepted step in an order's life.
/// #[derive(esp_core::Product)]
/// #[product(owner = Shop, topic = "shop.orders", ordered_by = "order")]
/// #[product(retention = "30d", classification = internal)]
/// struct Orders;
///
/// assert_eq!(Orders::CONTRACT.source(), "urn:esp:shop:shop.orders");
/// ```
#[proc_macro_derive(Product, attributes(product))]
pub fn derive_product(input: TokenStream) -> TokenStream {
    declare::product::derive(&parse_macro_input!(input as DeriveInput)).into()
}

/// Declares one major version of an event type. Its doc comment is its meaning.
///
/// | Key of `#[event(..)]` | |
/// |---|---|
/// | `product = OrderLifecycle` | The product that carries it, whose owner publishes it |
/// | `class = StateChange` | One of the nine classes |
/// | `name = "com.acme.order.placed"` | Its CloudEvents type |
/// | `version = "1.0"` | A new major is a new meaning |
/// | `record = ".."`, `aliases(..)` | Optional: its Avro name, if not `name`, and former ones |
/// | `rule("The total is not negative.", self.cents >= 0)` | Optional, and may be repeated: an event that breaks it is not published |
/// | `references("..", ..)`, `clarification = ".."` | Optional: as on a [`Product`] |
///
/// One field has `#[event(subject)]`. Fields also take the keys of [`Data`]'s fields. An event
/// whose class has library-defined content is a newtype of that content, and has no other fields.
///
/// ```
/// # use esp_core::Event as _;
/// # #[derive(esp_core::Context)]
/// # #[context(name = "shop", team = "Shop", contact = "shop@example.com")]
/// # struct Shop;
/// # /// Every accepted step in an order's life.
/// # #[derive(esp_core::Product)]
/// # #[product(owner = Shop, topic = "shop.orders", ordered_by = "order")]
/// # #[product(retention = "30d", classification = internal)]
/// # struct Orders;
/// /// The customer confirmed the order and we accepted it.
/// #[derive(esp_core::Event)]
/// #[event(product = Orders, class = StateChange, name = "com.acme.order.placed", version = "1.0")]
/// struct OrderPlaced {
///     #[event(subject)]
///     order_id: i64,
/// }
///
/// assert_eq!(OrderPlaced { order_id: 7 }.subject(), "7");
/// ```
#[proc_macro_derive(Event, attributes(event))]
pub fn derive_event(input: TokenStream) -> TokenStream {
    declare::event::derive(&parse_macro_input!(input as DeriveInput)).into()
}

/// Declares an action that others may propose. Its doc comment is its meaning.
///
/// | Key of `#[action(..)]` | |
/// |---|---|
/// | `executor = Billing` | The only context that executes it |
/// | `name = "com.acme.credit.issue"` | Its name on the wire |
/// | `record = ".."`, `aliases(..)` | Optional: its Avro name, if not `name`, and former ones |
///
/// One field has `#[action(subject)]`, and one or more have `#[action(key)]`: two requests whose
/// key fields are equal are the same action. Fields also take the keys of [`Data`]'s fields.
///
/// ```
/// # use esp_core::Action as _;
/// # #[derive(esp_core::Context)]
/// # #[context(name = "shop", team = "Shop", contact = "shop@example.com")]
/// # struct Shop;
/// /// Pays one line of an order back.
/// #[derive(esp_core::Action)]
/// #[action(executor = Shop, name = "com.acme.refund.issue")]
/// struct Refund {
///     #[action(subject, key)]
///     order: i64,
///     #[action(key)]
///     position: i32,
///     cents: i64,
/// }
///
/// assert_eq!(Refund { order: 7, position: 2, cents: 500 }.key(), "7/2");
/// ```
#[proc_macro_derive(Action, attributes(action))]
pub fn derive_action(input: TokenStream) -> TokenStream {
    declare::action::derive(&parse_macro_input!(input as DeriveInput)).into()
}
