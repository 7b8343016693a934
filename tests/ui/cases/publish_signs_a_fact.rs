include!("../shop.rs");

async fn sign(draft: esp_core::Draft<Placed>) {
    let _ = draft.sign().await;
}

fn main() {}
