//! Customer Profile: it takes contact details from the CRM's records, and nothing else.

use esp_core::{Foreign, Producer};
use esp_outbox::{HandlerError, Translation};

use super::Db;
use crate::contracts::*;

pub(super) async fn translate(
    record: &Foreign<CustomerUpdate>,
    mut cx: Translation<'_, Db, Producer<CustomerProfile>>,
) -> Result<(), HandlerError> {
    let update = record.data();
    if let (System::Crm, Some(email)) = (update.system, update.email.clone()) {
        let customer = update.customer.clone();
        let changed = cx.state().event(EmailChanged { customer, email });
        cx.emit(changed.sequence(update.version));
    }
    Ok(())
}
