include!("../shop.rs");

/// Parcels that came back.
#[derive(Product)]
#[product(owner = Sales, topic = "returns", ordered_by = "order", classification = internal)]
#[product(retention = "30d", consume_only)]
struct Returns;

/// A parcel came back.
#[derive(Event)]
#[event(product = Returns, class = StateChange, name = "com.acme.returned", version = "1.0")]
struct Returned {
    #[event(subject)]
    order: u64,
}

fn publish(sales: Producer<Sales>) {
    let _ = sales.event(Returned { order: 1 });
}

fn main() {}
