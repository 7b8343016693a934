//! Moves esp's records to and from Kafka.
//!
//! [`Kafka`] describes a cluster. It makes a [`Publisher`] for a relay to write through, it
//! [feeds](Kafka::consume) a consumer, and it is the [`History`](esp_core::transport::History) that
//! a replay reads.
//!
//! ```
//! # include!(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/doctests.rs"));
//! # #[tokio::main] async fn main() -> Done {
//! # let stack = Stack::embedded().await?;
//! # stack.create_topic("shop.orders", 1).await?;
//! # let (_sandbox, outbox, _) = sandbox().await?;
//! # let deployment = Deployment::new().registry(stack.registry());
//! # let shop = Producer::<Shop>::builder(&deployment, Actor::service("shop")).publishes::<OrderPlaced>().start().await?;
//! # let mut tx = outbox.pool().begin().await?;
//! # outbox.enqueue(&mut tx, shop.event(OrderPlaced { order_id: 7, cents: 4990 })).await?;
//! # tx.commit().await?;
//! # let stop = || async { while invoices(&outbox).await.is_ok_and(|it| it.is_empty()) { tokio::time::sleep(Duration::from_millis(10)).await } };
//! // A service uses `Kafka::from_env()?`, and stops on `shutdown_signal()?`.
//! let kafka = stack.kafka();
//! let relaying = outbox.relay(kafka.publisher()?).run(stop());
//! let invoicing = Consumer::builder("invoicing", &outbox, &deployment).project(invoice).build()?;
//! # let stop = { let outbox = outbox.clone(); async move { while invoices(&outbox).await.is_ok_and(|it| it.is_empty()) { tokio::time::sleep(Duration::from_millis(10)).await } } };
//! let ((), consumed) = tokio::join!(relaying, kafka.consume(invoicing, stop));
//! consumed?;
//! assert_eq!(invoices(&outbox).await?, [4990]);
//! # Ok(()) }
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `registry` (default) | The schema registry client, `Registry` |
//! | `tls` | TLS for brokers and registry, and the SCRAM and OAUTHBEARER mechanisms |
//! | `oidc` | librdkafka's own OIDC client, which links libcurl |
//! | `zstd` | Writing and reading zstd-compressed batches |

mod admin;
mod client;
mod consumer;
mod environment;
mod fetch;
mod history;
mod kafka;
mod message;
mod oauth;
mod publisher;
mod settings;
mod shutdown;
mod topic;

#[doc(hidden)]
pub use admin::{Admin, TopicSettings};
#[doc(hidden)]
pub use client::start_openssl;
#[cfg(feature = "registry")]
pub use esp_registry::{Registry, SubjectStrategy};
pub use kafka::Kafka;
pub use oauth::OAuthToken;
pub use publisher::Publisher;
pub use shutdown::{ShutdownSignal, shutdown_signal};
