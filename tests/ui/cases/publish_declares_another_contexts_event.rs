include!("../shop.rs");

fn declare(support: esp_core::ProducerBuilder<Support>) {
    let _ = support.publishes::<Placed>();
}

fn main() {}
