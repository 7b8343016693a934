include!("../shop.rs");

async fn handle(_: &Envelope<Placed>, _: Reaction<'_, Db>) -> Result<(), HandlerError> {
    Ok(())
}

fn add(consumer: Builder) {
    let _ = consumer.project(handle);
}

fn main() {}
