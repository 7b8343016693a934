include!("../shop.rs");

/// A proposal was wrong.
#[derive(Event)]
#[event(product = Tickets, class = Revision)]
#[event(name = "com.acme.revised", version = "1.0")]
struct Revised(Revision<RefundProposed>);

fn main() {}
