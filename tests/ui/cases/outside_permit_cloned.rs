include!("../shop.rs");

async fn pay(_: OutsidePermit<'_, Refund>) {}

async fn execute(permit: OutsidePermit<'_, Refund>) {
    pay(permit.clone()).await;
    pay(permit).await;
}

fn main() {}
