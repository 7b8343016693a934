include!("../shop.rs");

fn publish(support: Producer<Support>) {
    let _ = support.event(Placed { order: 1 });
}

fn main() {}
