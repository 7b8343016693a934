//! An input is a few parts with a line between them, so that a person can read a finding.

use std::path::PathBuf;

const SEPARATOR: &[u8] = b"\n%%\n";

pub fn split(input: &[u8]) -> Vec<&[u8]> {
    let (mut parts, mut rest) = (Vec::new(), input);
    while let Some(at) = rest.windows(SEPARATOR.len()).position(|it| it == SEPARATOR) {
        parts.push(&rest[..at]);
        rest = &rest[at + SEPARATOR.len()..];
    }
    parts.push(rest);
    parts
}

/// The first `N` parts. Those that are missing are empty.
pub fn parts<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let parts = split(input);
    std::array::from_fn(|index| parts.get(index).copied().unwrap_or_default())
}

pub fn join(parts: &[&[u8]]) -> Vec<u8> {
    parts.join(SEPARATOR)
}

/// A folder of this target's own, in the one that `scripts/fuzz` names.
pub fn folder(name: &str) -> PathBuf {
    let own = std::env::var_os("ESP_FUZZ_FOLDER").expect("run this with scripts/fuzz");
    let folder = PathBuf::from(own).join(name);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// Adds to the corpus, which libFuzzer reads after a target's `init`.
pub fn plant(seeds: impl IntoIterator<Item = Vec<u8>>) {
    let corpus = folder("corpus");
    for (number, seed) in seeds.into_iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
    }
}
