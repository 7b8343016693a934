use esp_core::Data;

#[derive(Data)]
#[data(name = "com.acme.Status")]
enum Status {
    #[data(alias = "Settled")]
    Paid,
}

fn main() {}
