//! What is decided about a cluster, on facts that the tests make up.

mod acls;
mod audit;
mod plan;
mod sample;

use esp_catalog::cluster::{LiveTopic, Topology};
use esp_catalog::{Catalog, Finding, Severity};
use esp_core::Deployment;
use serde_json::Value;

use crate::shop::{billing, edited, orders};

const ORDERS: &str = "orders.lifecycle";
const THIRTY_DAYS: &str = "2592000000";

fn topology(catalogs: &[Catalog]) -> Topology {
    Topology::new(catalogs, &Deployment::new()).unwrap()
}

const REPLICA: &str = "eu.orders.lifecycle";

fn mirrored(catalogs: &[Catalog]) -> Topology {
    Topology::new(catalogs, &Deployment::new().replica(ORDERS, REPLICA)).unwrap()
}

fn orders_with(term: &str, value: Value) -> Catalog {
    edited(&orders(), |json| json["products"][0][term] = value)
}

fn billing_with(term: &str, value: Value) -> Catalog {
    edited(&billing(), |json| json["consumers"][0][term] = value)
}

/// The topic of `orders()` as it should be, but for `changes`.
fn live(changes: &[(&str, &str)]) -> LiveTopic {
    let right = [
        ("cleanup.policy", "delete"),
        ("retention.ms", THIRTY_DAYS),
        ("retention.bytes", "-1"),
    ];
    let settings = right.iter().chain(changes);
    LiveTopic {
        partitions: 3,
        overridden: settings.clone().map(|(name, _)| name.to_string()).collect(),
        settings: settings
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
    }
}

fn rules(findings: &[Finding]) -> Vec<(&str, Severity)> {
    findings.iter().map(|it| (it.rule, it.severity)).collect()
}
