include!("../shop.rs");

/// What has been sent.
#[derive(Product)]
#[product(owner = Sales, topic = "parcels", ordered_by = "order")]
#[product(retention = "30d", classification = internal, replay("rebuild", "dry-run"))]
struct Parcels;

fn main() {}
