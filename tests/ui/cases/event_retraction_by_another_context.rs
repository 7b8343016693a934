include!("../shop.rs");

/// A proposal is withdrawn.
#[derive(Event)]
#[event(product = Refunds, class = Revision)]
#[event(name = "com.acme.retracted", version = "1.0")]
struct Retracted(Retraction<RefundProposed>);

fn main() {}
