//! A build with neither `tls` nor `zstd`.

use esp_core::ErrorKind;
use esp_kafka::Registry;
use esp_testkit::TestCluster;

#[tokio::test]
async fn what_needs_a_feature_names_it() {
    let cluster = TestCluster::start().unwrap();
    let sasl = || cluster.kafka().set("security.protocol", "sasl_plaintext");
    for (kafka, feature) in [
        (cluster.kafka().set("security.protocol", "SSL"), "`tls`"),
        (cluster.kafka().set("ssl.ca.location", "ca.pem"), "`tls`"),
        (sasl().set("sasl.mechanism", "SCRAM-SHA-512"), "`tls`"),
        (sasl().oauth_bearer(async || Err("unused")), "`tls`"),
        (cluster.kafka().set("compression.type", "zstd"), "`zstd`"),
    ] {
        let error = kafka.publisher().unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Config);
        assert!(error.to_string().contains(feature), "{error}");
    }
    let error = Registry::new("https://localhost").unwrap_err();
    assert!(error.to_string().contains("`tls`"), "{error}");
}
