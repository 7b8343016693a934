use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Note")]
struct Note<'a> {
    text: &'a str,
}

fn main() {}
