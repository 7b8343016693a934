include!("../shop.rs");

/// Somebody would like an order paid back.
#[derive(Event)]
#[event(product = Orders, class = Decision)]
#[event(name = "com.acme.asked", version = "1.0")]
struct Asked(ProposedAction<Refund>);

fn main() {}
