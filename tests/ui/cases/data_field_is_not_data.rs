use esp_core::Data;

struct Address;

#[derive(Data)]
#[data(name = "com.acme.Parcel")]
struct Parcel {
    to: Address,
}

fn main() {}
