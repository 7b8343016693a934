include!("../shop.rs");

/// An order left the warehouse.
#[derive(Event)]
#[event(product = Orders)]
#[event(name = "com.acme.shipped", version = "1.0")]
struct Shipped {
    #[event(subject)]
    order: u64,
}

fn publish(producer: Producer<Sales>, event: Shipped) {
    let _ = producer.event(event);
}

fn main() {}
