include!("../shop.rs");

/// Parcels that came back.
#[derive(Product)]
#[product(owner = Sales, topic = "sales/returns", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
struct Returns;

fn main() {}
