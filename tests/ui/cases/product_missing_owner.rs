include!("../shop.rs");

/// Parcels that came back.
#[derive(Product)]
#[product(topic = "returns", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
struct Returns;

/// A parcel came back.
#[derive(Event)]
#[event(product = Returns, class = StateChange)]
#[event(name = "com.acme.returned", version = "1.0")]
struct Returned {
    #[event(subject)]
    order: u64,
}

fn publish(producer: Producer<Sales>, event: Returned) {
    let _ = producer.event(event);
}

fn main() {}
