include!("../shop.rs");

async fn handle(_: &Envelope<RefundProposed>, _: Effect<'_>) -> Result<(), HandlerError> {
    Ok(())
}

fn add(consumer: Builder) {
    let _ = consumer.effect(handle);
}

fn main() {}
