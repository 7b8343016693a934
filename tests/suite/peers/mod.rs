//! esp against the Java and Python clients in `tests/peers`, and all three against `tests/vectors`.

mod bank;
mod exchange;
mod payments;
mod personal;
mod program;
mod streams;
mod vectors;
mod verdict;
