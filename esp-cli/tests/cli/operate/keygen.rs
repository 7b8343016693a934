use std::fs;

use esp_core::signing::{PrivateKey, PublicKey, Signer};

use crate::run::{ends, esp};

#[test]
fn a_new_key_is_private_matches_its_public_half_and_overwrites_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let read = |name: &str| fs::read_to_string(folder.path().join(name));
    for algorithm in ["ed25519", "p256"] {
        let mut keygen = esp(["keygen", algorithm, "--algorithm", algorithm, "--json"]);
        let made = ends(0, keygen.current_dir(&folder));

        let secret = read(&format!("{algorithm}.pem")).unwrap();
        let public = PublicKey::from_pem(read(&format!("{algorithm}.pub.pem")).unwrap()).unwrap();
        assert_eq!(
            PrivateKey::from_pem(&secret).unwrap().public_key().id(),
            public.id()
        );
        assert_eq!(made.json()["id"], public.id());
        assert!(!made.stdout.contains(secret.lines().nth(1).unwrap()));
        #[cfg(unix)]
        {
            use std::os::unix::fs::PermissionsExt;
            let file = fs::metadata(folder.path().join(format!("{algorithm}.pem")));
            assert_eq!(file.unwrap().permissions().mode() & 0o077, 0);
        }

        assert!(ends(2, &mut keygen).stderr.contains("exists"));
        assert_eq!(read(&format!("{algorithm}.pem")).unwrap(), secret);
    }

    fs::write(folder.path().join("half.pub.pem"), "an older key").unwrap();
    ends(2, esp(["keygen", "half"]).current_dir(&folder));
    assert_eq!(read("half.pub.pem").unwrap(), "an older key");
    assert!(read("half.pem").is_err());
}
