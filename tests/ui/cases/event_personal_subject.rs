include!("../shop.rs");

/// An order left the warehouse.
#[derive(Event)]
#[event(product = Orders, class = StateChange)]
#[event(name = "com.acme.shipped", version = "1.0")]
struct Shipped {
    #[event(subject, person = customer)]
    email: esp_core::Personal<String>,
    customer: String,
}

fn main() {}
