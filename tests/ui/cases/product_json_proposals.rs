include!("../shop.rs");

/// Parcels that came back.
#[derive(Product)]
#[product(owner = Sales, topic = "returns", ordered_by = "order")]
#[product(retention = "30d", classification = internal, proposals, format = json)]
struct Returns;

fn main() {}
