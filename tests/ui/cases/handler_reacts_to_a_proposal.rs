include!("../shop.rs");

async fn handle(_: &Envelope<RefundProposed>, _: Reaction<'_, Db>) -> Result<(), HandlerError> {
    Ok(())
}

fn add(consumer: Builder) {
    let _ = consumer.react(handle);
}

fn main() {}
