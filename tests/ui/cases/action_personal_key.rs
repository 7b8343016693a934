include!("../shop.rs");

/// Pays a customer.
#[derive(esp_core::Action)]
#[action(executor = Sales, name = "com.acme.pay")]
struct Pay {
    #[action(subject)]
    customer: String,
    #[action(key, person = customer)]
    iban: esp_core::Personal<String>,
}

fn main() {}
