include!("../shop.rs");

fn read<'de>(input: impl serde::Deserializer<'de>) {
    let _ = <Permit<'_, Refund, Db> as serde::Deserialize>::deserialize(input);
}

fn main() {}
