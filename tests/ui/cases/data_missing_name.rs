use esp_core::Data;

#[derive(Data)]
struct Money {
    cents: i64,
}

#[derive(Data)]
struct Price(Money);

fn main() {}
