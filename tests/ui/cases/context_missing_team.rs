include!("../shop.rs");

#[derive(Context)]
#[context(name = "billing", contact = "billing@example.com")]
struct Billing;

fn main() {}
