use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Card")]
struct Card {
    #[data(sensitive = false)]
    number: String,
}

fn main() {}
