package peer;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.dataformat.toml.TomlMapper;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.Key;
import java.security.KeyFactory;
import java.security.KeyPair;
import java.security.PublicKey;
import java.security.Signature;
import java.security.spec.InvalidKeySpecException;
import java.security.spec.PKCS8EncodedKeySpec;
import java.security.spec.X509EncodedKeySpec;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** Ed25519 and P-256 keys, and the manifest that says whose they are. */
final class Keys {
    record Listed(PublicKey key, String principal, String context, List<String> actors, boolean compromised) {}

    private Keys() {}

    /** The manifest's keys, by id. */
    static Map<String, Listed> loadKeyring(Path manifest) throws IOException, GeneralSecurityException {
        var keyring = new HashMap<String, Listed>();
        for (JsonNode entry : new TomlMapper().readTree(manifest.toFile()).required("key")) {
            String file = entry.required("file").asText();
            var listed = new Listed(
                    loadPublic(manifest.resolveSibling(file)),
                    entry.required("principal").asText(),
                    entry.required("context").asText(),
                    entry.required("actors").valueStream().map(JsonNode::asText).toList(),
                    // Any other word counts as compromised, so that a misspelling leaves no key trusted.
                    !entry.path("status").asText("active").matches("active|retired"));
            if (keyring.put(id(listed.key()), listed) != null) {
                throw new IOException(file + " is listed twice");
            }
        }
        return keyring;
    }

    /** Both files, because the JDK cannot derive the public key, which gives the id. */
    static KeyPair loadPair(Path privateFile, Path publicFile) throws IOException, GeneralSecurityException {
        PublicKey publicKey = loadPublic(publicFile);
        var factory = KeyFactory.getInstance(publicKey.getAlgorithm());
        return new KeyPair(publicKey, factory.generatePrivate(new PKCS8EncodedKeySpec(der(privateFile))));
    }

    static String id(PublicKey key) {
        return Sha256.hex(key.getEncoded());
    }

    static byte[] sign(KeyPair pair, byte[] message) throws GeneralSecurityException {
        var signer = scheme(pair.getPublic(), true);
        signer.initSign(pair.getPrivate());
        signer.update(message);
        return signer.sign();
    }

    static boolean verifies(PublicKey key, byte[] message, byte[] signature) {
        try {
            var verifier = scheme(key, signature.length == 64);
            verifier.initVerify(key);
            verifier.update(message);
            return verifier.verify(signature);
        } catch (GeneralSecurityException malformed) {
            return false;
        }
    }

    private static Signature scheme(Key key, boolean raw) throws GeneralSecurityException {
        String ecdsa = raw ? "SHA256withECDSAinP1363Format" : "SHA256withECDSA";
        return Signature.getInstance(key.getAlgorithm().equals("EC") ? ecdsa : "Ed25519");
    }

    private static PublicKey loadPublic(Path file) throws IOException, GeneralSecurityException {
        var encoded = new X509EncodedKeySpec(der(file));
        try {
            return KeyFactory.getInstance("Ed25519").generatePublic(encoded);
        } catch (InvalidKeySpecException notEd25519) {
            return KeyFactory.getInstance("EC").generatePublic(encoded);
        }
    }

    private static byte[] der(Path pem) throws IOException {
        return Base64.getMimeDecoder().decode(Files.readString(pem).split("-----")[2]);
    }
}
