use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Card")]
struct Card {
    #[data(name = "pan", name = "digits")]
    number: String,
}

fn main() {}
