//! Keys and signatures, against the `openssl` command.

use std::fs;
use std::process::Command;

use tempfile::TempDir;

use super::*;

const ED25519: &str = "genpkey -algorithm ed25519";
const P256: &str = "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256";
const SEC1: &str = "ecparam -name prime256v1 -genkey";

struct OpenSsl(TempDir);

impl OpenSsl {
    /// A folder with the key that `command` prints in the file `key`.
    fn with_key(command: &str) -> (Self, String) {
        let openssl = Self(TempDir::new().unwrap());
        let pem = openssl.text(command);
        openssl.put("key", &pem);
        (openssl, pem)
    }

    fn put(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::write(self.0.path().join(file), content).unwrap();
    }

    fn run(&self, arguments: &str) -> Vec<u8> {
        let mut command = Command::new("openssl");
        let output = command
            .current_dir(&self.0)
            .args(arguments.split(' '))
            .output();
        let output = output.expect("these tests need the `openssl` command");
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        output.stdout
    }

    fn text(&self, arguments: &str) -> String {
        String::from_utf8(self.run(arguments)).unwrap()
    }
}

#[test]
fn openssl_keys_are_read_and_named_by_their_digest() {
    for command in [ED25519, P256, SEC1, &format!("{SEC1} -noout")] {
        let (openssl, pem) = OpenSsl::with_key(command);
        let key = PrivateKey::from_pem(pem).unwrap();
        let public = openssl.text("pkey -in key -pubout");
        assert_eq!(key.public_key(), &PublicKey::from_pem(&public).unwrap());
        assert_eq!(key.public_key().to_pem(), public);

        openssl.run("pkey -in key -pubout -outform DER -out der");
        assert_eq!(
            key.public_key().id(),
            &openssl.text("dgst -sha256 -r der")[..64]
        );
        verified(&signed(full(), &key), &trusting(&key)).unwrap();
    }
}

#[test]
fn openssl_reads_our_keys_and_its_signatures_verify() {
    let (openssl, _) = OpenSsl::with_key(ED25519);
    let commands = [
        "pkeyutl -sign -rawin -inkey key -in message",
        "dgst -sha256 -sign key message",
    ];
    for (key, command) in both_algorithms().into_iter().zip(commands) {
        assert_eq!(
            PrivateKey::from_pem(key.to_pem()).unwrap().public_key(),
            key.public_key()
        );
        openssl.put("key", key.to_pem());
        let record = signed(full(), &key);
        let mut envelope = envelope(&record);
        let payload = STANDARD
            .decode(envelope["payload"].as_str().unwrap())
            .unwrap();
        openssl.put("message", dsse::message(dsse::PAYLOAD_TYPE, &payload));
        envelope["signatures"][0]["sig"] = STANDARD.encode(openssl.run(command)).into();
        verified(&with_envelope(&record, &envelope), &trusting(&key)).unwrap();
    }
}

#[test]
fn a_compressed_point_is_the_same_key() {
    let (openssl, pem) = OpenSsl::with_key(P256);
    let compressed = openssl.text("ec -in key -pubout -conv_form compressed");
    let key = PrivateKey::from_pem(pem).unwrap();
    assert_ne!(key.public_key().to_pem(), compressed);
    assert_eq!(key.public_key(), &PublicKey::from_pem(compressed).unwrap());
}

#[test]
fn the_way_a_file_was_saved_does_not_matter() {
    let saved = |pem: &str| -> [Vec<u8>; 7] {
        [
            format!("\u{feff}{pem}").into(),
            pem.replace('\n', "\r\n").into(),
            pem.replace('\n', " \n\n\t").into(),
            pem.replace('\n', " ").into(),
            pem.trim_end().into(),
            [b"Cl\xe9 de Zo\xe9\n-----\n", pem.as_bytes(), b"Thanks\n"].concat(),
            format!("\u{feff}{pem}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ]
    };
    for key in both_algorithms() {
        for pem in saved(&key.to_pem()) {
            assert_eq!(
                PrivateKey::from_pem(pem).unwrap().public_key(),
                key.public_key()
            );
        }
        for pem in saved(&key.public_key().to_pem()) {
            assert_eq!(&PublicKey::from_pem(pem).unwrap(), key.public_key());
        }
    }
}

#[test]
fn other_algorithms_are_named() {
    for (command, message) in [
        ("genrsa 1024", "an RSA key"),
        ("genrsa -traditional 1024", "an RSA key"),
        ("genpkey -algorithm x25519", "another algorithm"),
        (
            "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-384",
            "curve",
        ),
        ("ecparam -name secp256k1 -genkey", "curve"),
    ] {
        let (openssl, pem) = OpenSsl::with_key(command);
        assert_config(PrivateKey::from_pem(pem), message);
        assert_config(
            PublicKey::from_pem(openssl.text("pkey -in key -pubout")),
            message,
        );
    }
}

#[test]
fn the_wrong_file_is_named() {
    let (openssl, private) = OpenSsl::with_key(P256);
    let public = openssl.text("pkey -in key -pubout");
    let certificate = openssl.text("req -x509 -key key -subj /CN=till");
    for command in ["pkey", "ec"] {
        let encrypted = openssl.text(&format!("{command} -in key -aes128 -passout pass:secret"));
        assert_config(PrivateKey::from_pem(encrypted), "encrypted");
    }
    assert_config(PrivateKey::from_pem(&public), "a public key");
    assert_config(PrivateKey::from_pem(&certificate), "a certificate");
    assert_config(PrivateKey::from_pem(private.repeat(2)), "several keys");
    assert_config(PublicKey::from_pem(&private), "a private key");
    assert_config(
        PublicKey::from_pem(format!("{public}{private}")),
        "a private key",
    );
    assert_config(PublicKey::from_pem(&certificate), "a certificate");
    assert_config(PublicKey::from_pem(public.repeat(2)), "several keys");
    assert_config(PublicKey::from_pem(public.replace('M', "*")), "damaged");
    assert_config(PublicKey::from_pem(&public[..60]), "`-----END`");
    assert_config(PublicKey::from_pem(""), "not a PEM key");
}

#[test]
fn a_key_that_anyone_can_sign_for_is_refused() {
    let identity = format!("302a300506032b657003210001{}", "00".repeat(31));
    let pem = pem::write(pem::PUBLIC, &hex::decode(identity).unwrap());
    assert_config(PublicKey::from_pem(pem), "weak key");
}

#[test]
fn secrets_stay_out_of_debug_output_and_errors() {
    for key in both_algorithms() {
        let public = key.public_key();
        assert_eq!(
            format!("{key:?}"),
            format!("PrivateKey {{ public_key: {public:?}, .. }}")
        );
        let pem = key.to_pem();
        let secret = &pem.lines().nth(1).unwrap()[52..];
        assert!(!format!("{pem:?}").contains(secret));
        for at in 0..pem.len() - 1 {
            let mut shorter = pem.to_string();
            shorter.remove(at);
            assert!(!format!("{:?}", PrivateKey::from_pem(shorter)).contains(secret));
            assert!(
                !format!("{:?}", PrivateKey::from_pem(&pem[..at]).unwrap_err()).contains(secret)
            );
        }
    }
}
