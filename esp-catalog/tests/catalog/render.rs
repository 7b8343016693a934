//! AsyncAPI, the site and generated code.

mod asyncapi;
mod bank;
mod codegen;
mod consuming;
mod foreign;
mod personal;
mod provenance;
mod site;

#[rustfmt::skip]
#[path = "render/generated/bank.rs"]
mod copies;
#[rustfmt::skip]
#[path = "render/generated/insight.rs"]
mod insight;
#[rustfmt::skip]
#[path = "render/generated/ledger.rs"]
mod ledger;
#[rustfmt::skip]
#[path = "render/generated/note.rs"]
mod note;
#[rustfmt::skip]
#[path = "render/generated/rulings.rs"]
mod rulings;
#[rustfmt::skip]
#[path = "render/generated/people.rs"]
mod people;
