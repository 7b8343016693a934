//! esp's side: real producers and a real consumer of the shared contracts.

use std::fs;

use esp_core::signing::{Keyring, PrivateKey};
use esp_core::{Actor, Deployment, Draft, Metadata, Producer};
use esp_kafka::Registry;
use esp_outbox::{ConsumerBuilder, HandlerError, KeyFiles, Projection};

use super::payments::{Payment, Payments, Received, Screened};
use super::program::VECTORS;
use super::verdict::{Accepted, Verdict};
use crate::sqlite::store::world::{Db, Envelope, World, note};

pub struct Bank {
    /// For its database. The records and the schemas are wherever the test puts them.
    pub world: World,
    pub deployment: Deployment,
}

impl Bank {
    pub async fn new(registry: Registry, topic_prefix: &str) -> Self {
        let keyring = Keyring::new(KeyFiles::new(format!("{VECTORS}/keys/keys.toml")));
        let deployment = Deployment::new().registry(registry).keyring(keyring);
        Self {
            world: World::new().await,
            deployment: deployment.topic_prefix(topic_prefix),
        }
    }

    /// The draft that a reader should take for `event`.
    pub async fn draft(&self, event: &Accepted) -> Draft {
        let mut builder = Producer::<Payments>::builder(&self.deployment, Actor::service("bank"));
        if let Some(key) = &event.signed_by {
            let pem = fs::read(format!("{VECTORS}/keys/{key}.pem")).unwrap();
            builder = builder.signer(PrivateKey::from_pem(pem).unwrap());
        }
        let _turn = crate::wait::REGISTRY.lock().await;
        let draft = match event.data.clone() {
            Payment::Received(data) => {
                let producer = builder.publishes::<Received>().start().await.unwrap();
                producer.event(data).erase()
            }
            Payment::Screened(data) => {
                let producer = builder.publishes::<Screened>().start().await.unwrap();
                producer.event(data).erase()
            }
        };
        let extend = |draft: Draft, (name, value): (&String, &String)| draft.extension(name, value);
        (event.extensions.iter()).fold(draft.occurred_at(event.time), extend)
    }

    pub fn consumer(&self, name: &str) -> ConsumerBuilder<Db> {
        let name = self.world.name(name);
        esp_outbox::Consumer::builder(name, &self.world.outbox, &self.deployment)
            .project(async |event: &Envelope<Received>, cx: Projection<'_, Db>| {
                accept(
                    event.metadata(),
                    Payment::Received(event.data().clone()),
                    cx,
                )
                .await
            })
            .project(async |event: &Envelope<Screened>, cx: Projection<'_, Db>| {
                accept(
                    event.metadata(),
                    Payment::Screened(event.data().clone()),
                    cx,
                )
                .await
            })
    }

    /// The journal, and this consumer's dead letters.
    pub async fn verdicts(&self, consumer: &str) -> Vec<Verdict> {
        let accepted = (self.world.journal().await.into_iter())
            .map(|entry| Verdict::Accepted(serde_json::from_str(&entry).unwrap()));
        let refused = (self.world.reasons(consumer).await.into_iter())
            .map(|reason| Verdict::Refused(reason.to_string()));
        accepted.chain(refused).collect()
    }

    pub async fn clear_journal(&self) {
        let clearing = sqlx::query("DELETE FROM journal").execute(&self.world.pool);
        clearing.await.unwrap();
    }
}

async fn accept(
    event: &Metadata,
    data: Payment,
    mut cx: Projection<'_, Db>,
) -> Result<(), HandlerError> {
    let accepted = Accepted {
        time: event.occurred_at(),
        signed_by: event.signed_by().map(|key| key.principal().to_owned()),
        extensions: event.extensions().clone(),
        data,
    };
    Ok(note(cx.db(), &serde_json::to_string(&accepted).unwrap()).await?)
}
