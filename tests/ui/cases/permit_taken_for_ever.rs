include!("../shop.rs");

async fn execute(_: Permit<'static, Refund, Db>) -> Result<(), HandlerError> {
    Ok(())
}

fn build(gate: GateBuilder) {
    let _ = gate.in_database(execute);
}

fn main() {}
