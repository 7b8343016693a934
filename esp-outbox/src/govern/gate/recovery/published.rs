//! Reading the outcomes that a gate has published.

use std::any::Any;
use std::time::Instant;

use esp_core::__private::{Opener, Subscriptions};
use esp_core::transport::{Headers, Record};
use esp_core::{Access, Classification, Deployment, Envelope, Error, Settles};

use crate::consume::patience::{self, WAIT_FOR_MISSING};
use crate::govern::gate::execution::Intent;
use crate::govern::gate::{ExecutionState, Outcome};

type Published = (Intent, Outcome);

pub(in crate::govern::gate) struct OutcomeReader {
    pub(super) topic: String,
    event_type: &'static str,
    opener: Opener,
    view: fn(&dyn Any) -> Option<Published>,
}

impl OutcomeReader {
    pub(in crate::govern::gate) fn new<O: Settles>(deployment: &Deployment) -> Result<Self, Error> {
        let mut subscriptions = Subscriptions::new(deployment);
        subscriptions.add::<Envelope<O>>();
        // A product's terms bind its readers, and this is its owner.
        let purpose = O::CONTRACT.product().purposes().first().copied();
        subscriptions.access(Access::new(
            purpose.unwrap_or_default(),
            Classification::Restricted,
        ));
        Ok(Self {
            topic: deployment.topic_of::<O::Product>(),
            event_type: O::CONTRACT.name(),
            opener: subscriptions.finish()?,
            view: view::<O>,
        })
    }

    pub(super) async fn open(
        &self,
        record: &Record,
        since: Instant,
    ) -> Result<Option<Published>, Error> {
        if record.headers().get("ce_type") != Some(self.event_type.as_bytes()) {
            return Ok(None);
        }
        let open = || self.opener.open_unplaced(record);
        match patience::open(open, since, WAIT_FOR_MISSING).await {
            Ok(opened) => Ok((self.view)(&*opened.input)),
            Err(unopened) => {
                if let Some(refusal) = unopened.into_refusal()? {
                    tracing::warn!(
                        topic = self.topic,
                        "a recovery leaves out an outcome: {refusal}"
                    );
                }
                Ok(None)
            }
        }
    }
}

fn view<O: Settles>(input: &dyn Any) -> Option<Published> {
    let envelope = input.downcast_ref::<Envelope<O>>()?;
    let (event, outcome) = (envelope.metadata(), envelope.data().content());
    let intent = Intent {
        business_key: outcome.business_key().into(),
        subject: event.subject().into(),
        proposal: outcome.proposal().clone(),
        ruling: outcome.ruling().clone(),
        ruling_record: Record::new("", None, Headers::new(), None),
        classification: event.classification(),
        correlation_id: (event.correlation_id().unwrap_or(outcome.proposal().id())).into(),
        failures_before: None,
        started_at: Some(event.recorded_at()),
    };
    // The database would refuse it, and so stop the recovery for good. No gate has written it.
    let events = [&intent.proposal, &intent.ruling].into_iter();
    let mut texts = (events.flat_map(|it| [it.source(), it.id()])).chain([&*intent.business_key]);
    let is_storable = !texts.any(|text| text.contains('\0'));
    drop(texts);
    let state = ExecutionState::told_by(outcome.status());
    is_storable.then_some((intent, Outcome::new(state, outcome.detail())))
}
