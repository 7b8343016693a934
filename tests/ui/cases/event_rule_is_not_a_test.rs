include!("../shop.rs");

/// A parcel came back.
#[derive(Event)]
#[event(product = Orders, class = StateChange, name = "com.acme.returned", version = "1.0")]
#[event(rule("It has an order.", self.order))]
struct Returned {
    #[event(subject)]
    order: u64,
}

fn main() {}
