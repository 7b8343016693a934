include!("../shop.rs");

async fn pay(_: Permit<'_, Refund, Db>) {}

async fn forge(action: &Refund, ruling: &esp_core::Metadata, conn: &mut sqlx::PgConnection) {
    pay(Permit { action, ruling, emitted: std::panic::AssertUnwindSafe(&mut Vec::new()), conn }).await;
}

fn main() {}
