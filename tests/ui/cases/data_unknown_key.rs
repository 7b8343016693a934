use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Card")]
struct Card {
    #[data(secret)]
    number: String,
}

fn main() {}
