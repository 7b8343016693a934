//! The registry client against OpenSSL's test server, which demands a client certificate.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use esp_core::ErrorKind;
use esp_kafka::Registry;

use crate::fixtures::fetch;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn openssl(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new("openssl");
    command
        .current_dir(folder)
        .args(arguments.split_whitespace())
        .stderr(Stdio::null());
    command
}

#[tokio::test]
#[ignore = "needs real servers: run scripts/test"]
async fn a_private_ca_and_a_client_certificate_are_both_used() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let certify = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem \
                   -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    assert!(openssl(folder, certify).status().unwrap().success());
    fs::create_dir_all(folder.join("schemas/ids")).unwrap();
    let reply = "HTTP/1.0 200 OK\r\nContent-Length: 20\r\n\r\n{\"schema\":\"\\\"int\\\"\"}";
    fs::write(folder.join("schemas/ids/1?deleted=true"), reply).unwrap();

    let serve = "s_server -accept 127.0.0.1:0 -HTTP -cert cert.pem -key key.pem \
                 -CAfile cert.pem -Verify 1 -verify_return_error";
    let mut server = Server(
        openssl(folder, serve)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap(),
    );
    let mut said = BufReader::new(server.0.stdout.as_mut().unwrap()).lines();
    let address = said.find_map(|line| Some(line.unwrap().strip_prefix("ACCEPT ")?.to_owned()));

    let [cert, key] = ["cert.pem", "key.pem"].map(|name| fs::read(folder.join(name)).unwrap());
    let plain = Registry::new(format!("https://{}", address.unwrap())).unwrap();
    let trusting = plain.clone().ca_certificates(&cert).unwrap();
    let identified = plain.clone().client_certificate(&cert, &key).unwrap();
    for half in [&trusting, &identified] {
        assert_eq!(
            fetch(half, 1).await.unwrap_err().kind(),
            ErrorKind::Unavailable
        );
    }
    fetch(&identified.ca_certificates(&cert).unwrap(), 1)
        .await
        .unwrap();
    assert_eq!(
        plain.ca_certificates("not PEM").unwrap_err().kind(),
        ErrorKind::Config
    );
}
