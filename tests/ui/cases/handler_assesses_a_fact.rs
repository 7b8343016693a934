include!("../shop.rs");

async fn handle(_: &Envelope<Placed>, _: Assessment<'_, Db>) -> Result<(), HandlerError> {
    Ok(())
}

fn add(consumer: Builder) {
    let _ = consumer.assess(handle);
}

fn main() {}
