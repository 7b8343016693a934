include!("../shop.rs");

async fn pay(_: Permit<'_, Refund, Db>) {}

async fn execute(permit: Permit<'_, Refund, Db>) {
    tokio::spawn(pay(permit));
}

fn main() {}
