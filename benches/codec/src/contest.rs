//! One job, done by esp and by a peer.

use std::hint::black_box;

use anyhow::{Result, ensure};

/// One job, done by esp and by a peer. Each call of a side does it once, and drops the result.
pub struct Contest {
    /// The job, such as `avro-encode`.
    pub name: &'static str,
    /// The peer, and which of its paths is taken.
    pub peer: &'static str,
    /// How many times faster than the peer esp should be.
    pub goal: f64,
    /// esp's side.
    pub ours: Box<dyn FnMut()>,
    /// The peer's side.
    pub theirs: Box<dyn FnMut()>,
}

/// Makes a side that runs `operation` on `state`, once `is_right` has accepted a first result.
pub(crate) fn side<S: 'static, T>(
    mut state: S,
    operation: impl Fn(&mut S) -> Result<T> + 'static,
    is_right: impl FnOnce(&S, T) -> Result<bool>,
) -> Result<Box<dyn FnMut()>> {
    let first = operation(&mut state)?;
    let side = std::any::type_name_of_val(&operation);
    ensure!(is_right(&state, first)?, "{side} gives a wrong value");
    Ok(Box::new(move || {
        black_box(&operation(black_box(&mut state)));
    }))
}
