include!("../shop.rs");

async fn pay(_: OutsidePermit<'_, Refund>) {}

async fn execute(permit: OutsidePermit<'_, Refund>) {
    tokio::spawn(pay(permit));
}

fn main() {}
