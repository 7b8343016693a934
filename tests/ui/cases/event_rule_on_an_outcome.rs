include!("../shop.rs");

/// An order was paid back.
#[derive(Event)]
#[event(product = Refunds, class = ExecutionOutcome, name = "com.acme.refunded", version = "1.0")]
#[event(rule("It says why.", !self.0.detail().is_empty()))]
struct Refunded(ExecutionOutcome<Refund>);

fn main() {}
