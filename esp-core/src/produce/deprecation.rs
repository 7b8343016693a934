//! What a product's deprecation does to its new events.

use chrono::SecondsFormat;

use crate::{Error, ErrorKind, EventClass, EventContract, Metadata};

/// Gives the event CloudEvents' deprecation attributes, or refuses it after the sunset.
#[inline]
pub(super) fn apply(contract: &EventContract, event: &mut Metadata) -> Result<(), Error> {
    let product = contract.product();
    let Some(notice) = product.terms().deprecated else {
        return Ok(());
    };
    event.extensions.insert("deprecated".into(), "true".into());
    let Some(sunset) = product.terms().sunset_time() else {
        return Ok(());
    };
    // These only finish what has begun: money that moved, or an event that was wrong.
    let finishes = matches!(
        contract.class(),
        EventClass::ExecutionOutcome | EventClass::Revision
    );
    if event.recorded_at >= sunset && !finishes {
        let (name, date) = (product.name(), sunset.date_naive());
        let message = format!("{name} takes no new events since its sunset on {date}: {notice}");
        return Err(Error::new(ErrorKind::Forbidden, message));
    }
    let sunset = sunset.to_rfc3339_opts(SecondsFormat::Secs, true);
    event.extensions.insert("deprecationsunset".into(), sunset);
    Ok(())
}
