use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Status")]
enum Status {
    #[data(default)]
    Open,
    #[data(default)]
    Paid,
}

fn main() {}
