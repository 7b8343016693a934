include!("../shop.rs");

async fn publish(sales: Producer<Sales>, kafka: impl esp_core::transport::Publish) {
    let _ = sales.event(Placed { order: 1 }).publish(&kafka).await;
}

fn main() {}
