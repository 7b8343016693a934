include!("../shop.rs");

/// Stops an order.
#[derive(Action)]
#[action(name = "com.acme.cancel")]
struct Cancel {
    #[action(subject, key)]
    order: u64,
}

fn main() {}
