//! Keeping what one product carries of another's as closely as that one is held.

use esp_core::{Error, ErrorKind, ProductContract};

/// A topic's readers see all of its bytes, whatever their labels.
pub(super) fn check_keeps_close(
    carried: ProductContract,
    carrier: ProductContract,
    why: &str,
) -> Result<(), Error> {
    let (allowed, offered) = (carried.purposes(), carrier.purposes());
    let no_wider =
        allowed.is_empty() || (!offered.is_empty() && offered.iter().all(|p| allowed.contains(p)));
    if no_wider && carrier.classification() >= carried.classification() {
        return Ok(());
    }
    let message = format!(
        "{why}, so {} must be at least {} and have no purpose that {} lacks",
        carrier.name(),
        carried.classification(),
        carried.name(),
    );
    Err(Error::new(ErrorKind::Forbidden, message))
}
