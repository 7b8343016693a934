include!("../shop.rs");

/// An order left the warehouse.
#[derive(Event)]
#[event(product = Proposals, class = StateChange)]
#[event(name = "com.acme.shipped", version = "1.0")]
struct Shipped {
    #[event(subject)]
    order: u64,
}

fn main() {}
