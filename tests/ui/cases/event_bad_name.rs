include!("../shop.rs");

/// An order left the warehouse.
#[derive(Event)]
#[event(product = Orders, class = StateChange)]
#[event(name = "Order Shipped", version = "1.0")]
struct Shipped {
    #[event(subject)]
    order: u64,
}

fn main() {}
