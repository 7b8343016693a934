//! Both programs, on real servers.

use esp_testkit::Stack;
use serde_json::json;
use sqlx::{AssertSqlSafe, PgPool};
use uuid::Uuid;

use crate::process::{Service, eventually};

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn an_order_becomes_one_invoice() {
    let stack = Stack::real().await.unwrap();
    let run = format!("esp_services_{}", Uuid::now_v7().simple());
    let prefix = format!("{run}.");
    let (orders_database, billing_database) = (
        Schema::create(format!("{run}_orders")).await,
        Schema::create(format!("{run}_billing")).await,
    );

    let orders = Service::start("orders", &orders_database.url, &prefix).await;
    let customer = Uuid::new_v4();
    let post = async |id: Uuid, cents: i64| {
        let order = json!({ "order_id": id, "customer_id": customer, "cents": cents });
        let request = reqwest::Client::new().post(format!("{}/orders", orders.url));
        request.json(&order).send().await.unwrap().status()
    };

    // With no topic, an order is still taken, and waits in the outbox.
    let (first, second) = (Uuid::now_v7(), Uuid::now_v7());
    assert_eq!(post(first, 4990).await, 201);
    orders.shows("/ready", 503, "waiting for Kafka").await;
    orders.shows("/live", 200, "").await;

    let topic = format!("{prefix}orders.lifecycle");
    stack.create_topic(&topic, 1).await.unwrap();
    let billing = Service::start("billing", &billing_database.url, &prefix).await;
    for service in [&orders, &billing] {
        service.shows("/ready", 200, "ready").await;
        service.shows("/live", 200, "ready").await;
    }

    assert_eq!(post(first, 4990).await, 200);
    assert_eq!(post(first, 1).await, 409);
    assert_eq!(post(second, 0).await, 422);
    assert_eq!(post(second, 1250).await, 201);

    let invoices = async || -> Vec<(String, String, i64)> {
        sqlx::query_as("SELECT order_id::text, customer_id::text, cents FROM invoices ORDER BY 1")
            .fetch_all(&billing_database.pool)
            .await
            .unwrap()
    };
    eventually("two invoices", async || {
        (invoices().await.len() >= 2).then_some(())
    })
    .await;
    orders
        .shows("/metrics", 200, "\nesp_publish_lag_seconds_bucket{")
        .await;
    let handled = r#"esp_consumer_records_total{consumer="invoicing",ending="handled"} 2"#;
    billing.shows("/metrics", 200, handled).await;

    orders.stops_cleanly().await;
    billing.stops_cleanly().await;
    let invoice = |order: Uuid, cents| (order.to_string(), customer.to_string(), cents);
    assert_eq!(
        invoices().await,
        [invoice(first, 4990), invoice(second, 1250)]
    );
    let records = stack.records(&topic).await.unwrap().len();
    let committed = stack.committed("invoicing", &topic).await.unwrap();
    assert_eq!(
        committed[&0], records as i64,
        "the last offset is committed"
    );

    orders_database.remove().await;
    billing_database.remove().await;
}

/// A service's own tables. A test that fails leaves them to be looked at.
struct Schema {
    name: String,
    url: String,
    pool: PgPool,
}

impl Schema {
    async fn create(name: String) -> Self {
        let url = std::env::var("DATABASE_URL").expect("real servers need DATABASE_URL too");
        let joint = if url.contains('?') { '&' } else { '?' };
        let url = format!("{url}{joint}options[search_path]={name}");
        let pool = PgPool::connect(&url).await.unwrap();
        let create = AssertSqlSafe(format!("CREATE SCHEMA {name}"));
        sqlx::query(create).execute(&pool).await.unwrap();
        Self { name, url, pool }
    }

    async fn remove(self) {
        let remove = AssertSqlSafe(format!("DROP SCHEMA {} CASCADE", self.name));
        sqlx::query(remove).execute(&self.pool).await.unwrap();
    }
}
