include!("../shop.rs");

async fn pay(_: Permit<'_, Refund, Db>) {}

async fn execute(permit: Permit<'_, Refund, Db>) {
    pay(permit).await;
    pay(permit).await;
}

fn main() {}
