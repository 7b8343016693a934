include!("../shop.rs");

#[derive(Product)]
#[product(owner = Sales, topic = "returns", ordered_by = "order")]
#[product(retention = "30d", classification = internal)]
struct Returns;

fn main() {}
