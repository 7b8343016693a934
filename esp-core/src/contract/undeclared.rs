//! The stand-in that a derive uses for an owner or a product that is missing.

use super::product::Admits;
use super::{Avro, Classification, Context, ContextContract, Product, ProductContract, Retention};

/// It appears only beside a compile error, and keeps that error the only one.
#[derive(Debug)]
pub enum Undeclared {}

impl Context for Undeclared {
    const CONTRACT: ContextContract = ContextContract::declare("", "", "");
}

impl<C> Admits<C> for Undeclared {}

impl Product for Undeclared {
    type Owner = Self;
    type Format = Avro;
    const CONTRACT: ProductContract = ProductContract::declare::<Self>(
        "",
        "",
        "",
        "",
        Retention::Forever,
        Classification::Restricted,
    );
}
