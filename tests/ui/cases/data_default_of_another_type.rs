use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Line")]
struct Line {
    #[data(default = true)]
    quantity: u32,
}

fn main() {}
