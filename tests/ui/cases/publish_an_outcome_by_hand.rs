include!("../shop.rs");

/// A refund has ended.
#[derive(Event)]
#[event(product = Refunds, class = ExecutionOutcome)]
#[event(name = "com.acme.settled", version = "1.0")]
struct Settled(ExecutionOutcome<Refund>);

fn publish(sales: Producer<Sales>, settled: Settled) {
    let _ = sales.event(settled);
}

fn main() {}
