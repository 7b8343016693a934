include!("../shop.rs");

async fn pay(_: OutsidePermit<'_, Refund>) {}

async fn forge(action: &Refund, ruling: &esp_core::Metadata, deadline: std::time::Instant) {
    pay(OutsidePermit { action, ruling, idempotency_key: "mine", try_key: "mine", deadline }).await;
}

fn main() {}
