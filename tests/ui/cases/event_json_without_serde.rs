include!("../shop.rs");

/// A visitor opened a page.
#[derive(Event)]
#[event(product = Views, class = Observation)]
#[event(name = "com.acme.viewed", version = "1.0")]
struct Viewed {
    #[event(subject)]
    visitor: u64,
}

fn main() {}
