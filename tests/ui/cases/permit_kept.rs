include!("../shop.rs");

static KEPT: std::sync::Mutex<Vec<Permit<'static, Refund, Db>>> = std::sync::Mutex::new(Vec::new());

async fn execute(permit: Permit<'_, Refund, Db>) {
    KEPT.lock().unwrap().push(permit);
}

fn main() {}
