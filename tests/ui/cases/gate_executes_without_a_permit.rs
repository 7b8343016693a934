include!("../shop.rs");

async fn execute(_: Refund) -> Result<(), HandlerError> {
    Ok(())
}

fn build(gate: GateBuilder) {
    let _ = gate.in_database(execute);
}

fn main() {}
