use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Payment")]
enum Payment {
    #[data(default)]
    Cash,
    Card(String),
}

fn main() {}
