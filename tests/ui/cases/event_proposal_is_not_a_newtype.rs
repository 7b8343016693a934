include!("../shop.rs");

/// Somebody would like an order paid back.
#[derive(Event)]
#[event(product = Proposals, class = ProposedAction)]
#[event(name = "com.acme.asked", version = "1.0")]
struct Asked {
    #[event(subject)]
    order: u64,
}

fn main() {}
