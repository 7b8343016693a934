include!("../shop.rs");

/// An order left the warehouse.
#[derive(Event)]
#[event(product = Orders, class = StateChange)]
#[event(name = "com.acme.shipped", version = "1.0.3")]
struct Shipped {
    #[event(subject)]
    order: u64,
}

fn main() {}
