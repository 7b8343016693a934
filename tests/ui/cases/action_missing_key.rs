include!("../shop.rs");

/// Stops an order.
#[derive(Action)]
#[action(executor = Sales, name = "com.acme.cancel")]
struct Cancel {
    #[action(subject)]
    order: u64,
}

fn main() {}
