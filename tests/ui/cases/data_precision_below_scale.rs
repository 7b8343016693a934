use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Money")]
struct Money {
    #[data(scale = 4, precision = 2)]
    amount: rust_decimal::Decimal,
}

fn main() {}
