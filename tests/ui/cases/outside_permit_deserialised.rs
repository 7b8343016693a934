include!("../shop.rs");

fn read<'de>(input: impl serde::Deserializer<'de>) {
    let _ = <OutsidePermit<'_, Refund> as serde::Deserialize>::deserialize(input);
}

fn main() {}
