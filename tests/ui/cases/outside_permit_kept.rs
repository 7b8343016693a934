include!("../shop.rs");

static KEPT: std::sync::Mutex<Vec<OutsidePermit<'static, Refund>>> = std::sync::Mutex::new(Vec::new());

async fn execute(permit: OutsidePermit<'_, Refund>) {
    KEPT.lock().unwrap().push(permit);
}

fn main() {}
