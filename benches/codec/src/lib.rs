//! The order event that every benchmark uses, and its codecs beside their peers.

mod avro;
mod contest;
mod envelope;
pub mod order;

pub use contest::Contest;

use order::OrderPlaced;

/// Sets up every contest, and checks that each side gives the right value.
///
/// # Errors
///
/// If a side fails or gives a wrong value.
pub fn contests() -> anyhow::Result<Vec<Contest>> {
    let order = OrderPlaced::sample(40_000, 1024);
    Ok(vec![
        avro::encode(&order)?,
        avro::decode(&order)?,
        avro::decode_older(&order)?,
        envelope::write(&order)?,
        envelope::read(&order)?,
    ])
}

#[cfg(test)]
mod tests {
    #[test]
    fn both_sides_of_every_contest_run() {
        for mut contest in super::contests().unwrap() {
            (contest.ours)();
            (contest.theirs)();
        }
    }
}
