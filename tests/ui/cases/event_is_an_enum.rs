include!("../shop.rs");

/// An order left the warehouse.
#[derive(Event)]
#[event(product = Orders, class = StateChange)]
#[event(name = "com.acme.shipped", version = "1.0")]
enum Shipped {
    ByRoad,
    ByAir,
}

fn main() {}
