include!("../shop.rs");

/// An order was recorded wrongly.
#[derive(Event)]
#[event(product = Refunds, class = Revision)]
#[event(name = "com.acme.revised", version = "1.0")]
struct Revised(Revision<Placed>);

fn main() {}
