use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Money")]
struct Money {
    amount: Option<rust_decimal::Decimal>,
}

fn main() {}
