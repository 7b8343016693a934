use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Price")]
struct Price {
    net: i64,
    #[data(alias = "net")]
    gross: i64,
}

fn main() {}
