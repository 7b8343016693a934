include!("../shop.rs");

async fn handle(_: &Placed, _: Projection<'_, Db>) -> Result<(), HandlerError> {
    Ok(())
}

fn add(consumer: Builder) {
    let _ = consumer.project(handle);
}

fn main() {}
