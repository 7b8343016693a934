use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Money")]
struct Money {
    #[data(scale = 2)]
    amount: f64,
}

fn main() {}
