//! A restore brings erased data back, and it is erased again.

use esp_core::Envelope;
use esp_outbox::personal::{Erasable, ErasureRequest};
use esp_outbox::{HandlerError, Projection};

use super::super::store::personal::Office;
use super::stage::*;
use crate::log::deliver;
use crate::people::{Registered, email_of, registered};
use crate::wait::until;

tests![a_restored_key_store_is_noticed_and_erased_again];
going_back![a_restored_service_database_is_erased_again];

async fn a_restored_key_store_is_noticed_and_erased_again(world: World) {
    let (mut server, database) = Server::start().await;
    let office = Office::with_keys_in(world, database).await;
    let (world, keys) = (&office.world, office.other_keys());
    let [ana, cy] = [
        registered(&keys, "ana").await.email,
        registered(&keys, "cy").await.email,
    ];
    let backup = server.backup();
    let bo = registered(&keys, "bo").await.email;
    let mailer = office.mailer("mailer", &keys).build().unwrap();
    for person in ["ana", "bo"] {
        office.erase(ErasureRequest::of(person)).await.unwrap();
    }
    mailer.follow_erasures().await.unwrap();

    server.go_back(backup);

    until("the store", async || keys.open(&ana).await.is_ok()).await;
    assert_eq!(
        keys.open(&ana).await.unwrap(),
        Erasable::Value(email_of("ana")),
        "the backup has her key"
    );
    for _ in 0..2 {
        mailer.follow_erasures().await.unwrap();
    }
    let [noticed] = &world.outbox.status().await.unwrap().recoveries[..] else {
        panic!("not one recovery")
    };
    assert!(noticed.detail.contains("esp erase --again"));
    let done = office.eraser().erase_again(&operator()).await.unwrap();
    assert_eq!((done.keys, done.refused.len()), (1, 0));
    for erased in [&ana, &bo] {
        assert_eq!(keys.open(erased).await.unwrap(), Erasable::Erased);
    }
    assert_eq!(
        keys.open(&cy).await.unwrap(),
        Erasable::Value(email_of("cy"))
    );
}

async fn a_restored_service_database_is_erased_again(world: World, mut server: Server) {
    let office = Office::open(world).await;
    let (world, record) = (&office.world, office.registration("ana").await);
    let mailer = office.mailer("mailer", &office.keys).build().unwrap();
    let rejecting = world.consumer("rejecting").project(
        async |_: &Envelope<Registered>, _: Projection<'_, Db>| Err(HandlerError::reject("no")),
    );
    deliver(&mailer, [record.clone()]).await;
    deliver(&rejecting.build().unwrap(), [record]).await;
    let backup = server.backup();
    office
        .erase(ErasureRequest::of("ana").subject("ana"))
        .await
        .unwrap();
    mailer.follow_erasures().await.unwrap();
    assert_eq!(world.journal().await, ["ana erased"]);

    server.go_back(backup);

    until("the database", async || world.outbox.status().await.is_ok()).await;
    assert_eq!(world.journal().await, ["ana ana@mail.example"]);
    mailer.follow_erasures().await.unwrap();
    assert_eq!(world.journal().await, ["ana erased"]);
    assert_eq!(
        office.eraser().erase_again(&operator()).await.unwrap().rows,
        1
    );
    assert_eq!(world.reasons("rejecting").await, []);
}
