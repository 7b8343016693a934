include!("../shop.rs");

async fn handle(_: &Envelope<Placed>, _: Projection<'_, Db>) {}

fn add(consumer: Builder) {
    let _ = consumer.project(handle);
}

fn main() {}
