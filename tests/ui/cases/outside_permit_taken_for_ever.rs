include!("../shop.rs");

async fn execute(_: OutsidePermit<'static, Refund>) -> Result<Outcome, HandlerError> {
    Ok(Outcome::committed("paid"))
}

fn build(gate: GateBuilder) {
    let _ = gate.outside(execute);
}

fn main() {}
