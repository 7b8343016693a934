//! Telling customers: support asks for notices, and a mailer sends them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use esp_core::{Envelope, Event, Product};
use esp_outbox::{HandlerError, Projection};
use sqlx::Sqlite;

use crate::contracts::Support;

/// What customers are to be told.
#[derive(Product)]
#[product(owner = Support, topic = "mail.notices", ordered_by = "ticket")]
#[product(retention = "7d", classification = internal)]
pub(crate) struct Notices;

/// A customer is due a notice about their ticket.
#[derive(Event)]
#[event(product = Notices, class = StateChange, name = "com.acme.notice.due", version = "1.0")]
pub(crate) struct NoticeDue {
    #[event(subject)]
    pub(crate) ticket: String,
    pub(crate) template: String,
    #[event(sensitive)]
    pub(crate) email: String,
}

/// Whether the mailer has its templates.
pub(crate) type IsMended = Arc<AtomicBool>;

pub(crate) async fn send(
    notice: &Envelope<NoticeDue>,
    cx: Projection<'_, Sqlite, IsMended>,
) -> Result<(), HandlerError> {
    match cx.state().load(Relaxed) {
        true => Ok(()),
        false => Err(HandlerError::reject(format!(
            "the mailer has no template {}",
            notice.data().template
        ))),
    }
}
