include!("../shop.rs");

/// A refund has ended.
#[derive(Event)]
#[event(product = Tickets, class = ExecutionOutcome)]
#[event(name = "com.acme.settled", version = "1.0")]
struct Settled(ExecutionOutcome<Refund>);

fn main() {}
