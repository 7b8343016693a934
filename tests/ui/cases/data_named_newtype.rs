use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Sku")]
struct Sku(String);

fn main() {}
