//! Holding a signature against what its event claims.

use crate::open::{Arrival, Unopened, fingerprint};
use crate::signing::{Keyring, Unverified, verify};
use crate::wire::{Attribute, MediaType, Reason, Refusal};
use crate::{ContextContract, Metadata};

/// Verifies that `owner` signed the event, and drops from `metadata` what the signature leaves out.
pub(super) async fn check(
    metadata: &mut Metadata,
    owner: ContextContract,
    format: MediaType,
    arrival: &Arrival<'_>,
    keyring: &Keyring,
) -> Result<(), Unopened> {
    let verified = verify(&arrival.event, keyring)
        .await
        .map_err(|failure| match failure {
            Unverified::Refused(refusal) => Unopened::Refused(refusal),
            Unverified::UnknownKey(refusal) => Unopened::Missing(refusal),
            Unverified::Unavailable(error) => Unopened::Unavailable(error),
        })?;
    let (key, actor) = (&verified.key, metadata.actor.kind());
    let signer = key.principal();
    if key.context() != owner.name() {
        let detail = format!(
            "{signer} of {} signed it, and {} owns it",
            key.context(),
            owner.name()
        );
        return Err(Refusal::new(Reason::WrongOwner, detail).into());
    }
    if !key.may_act_as(actor) {
        let detail = format!("{signer} signed it, and may not speak for an actor of kind {actor}");
        return Err(Refusal::new(Reason::ForbiddenActor, detail).into());
    }
    // The signature covers a schema's id, but only the fingerprint says what that id meant.
    if format == MediaType::Avro && fingerprint(&arrival.event).is_none() {
        let detail = "a signed Avro event must have its schema's fingerprint in `dataschema`";
        return Err(Refusal::new(Reason::BadAttribute, detail).into());
    }
    metadata.extensions.retain(|name, _| verified.covers(name));
    metadata
        .traceparent
        .take_if(|_| !verified.covers(Attribute::TraceParent.name()));
    metadata
        .tracestate
        .take_if(|_| !verified.covers(Attribute::TraceState.name()));
    metadata.signed_by = Some(verified.key);
    Ok(())
}
