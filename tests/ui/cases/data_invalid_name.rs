use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.line-item")]
struct Line {
    quantity: u32,
}

fn main() {}
