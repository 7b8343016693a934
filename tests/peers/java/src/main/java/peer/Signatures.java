package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.time.temporal.ChronoUnit;
import java.util.Arrays;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The {@code dssematerial} attribute, as docs/guides/signing.md describes it. */
final class Signatures {
    /** The key that signed, and only the attributes that it signed. */
    record Verified(Keys.Listed signer, Map<String, String> attributes) {}

    private static final String PAYLOAD_TYPE = "https://cloudevents.io/verifiability/dsse/v0.1";
    private static final int MAX_SIGNATURES = 8;

    private Signatures() {}

    static String sign(Map<String, String> attributes, byte[] value, KeyPair pair) throws GeneralSecurityException {
        var extensions = attributes.keySet().stream().filter(Signatures::isExtension).toList();
        byte[] payload = Json.bytes(Json.object()
                .put("core", encode(coreDigest(attributes, value)))
                .put("ext", encode(digest(texts(attributes, extensions))))
                .set("signedextattrs", Json.of(extensions)));
        var envelope = Json.object().put("payloadType", PAYLOAD_TYPE).put("payload", encode(payload));
        envelope.putArray("signatures")
                .addObject()
                .put("keyid", Keys.id(pair.getPublic()))
                .put("sig", encode(Keys.sign(pair, message(payload))));
        return encode(Json.bytes(envelope));
    }

    static Verified verify(Map<String, String> attributes, byte[] value, Map<String, Keys.Listed> keyring)
            throws Refusal {
        String material = attributes.getOrDefault("dssematerial", "");
        if (material.isEmpty()) {
            throw new Refusal("unsigned", "there is no signature");
        }
        try {
            JsonNode envelope = Json.parse(decode(material));
            if (!envelope.required("payloadType").asText().equals(PAYLOAD_TYPE)) {
                throw new Refusal("bad-signature", "the payload is of another type");
            }
            byte[] payload = decode(envelope.required("payload").asText());
            JsonNode claims = Json.parse(payload);
            var extensions = claims.required("signedextattrs").valueStream().map(JsonNode::asText).toList();
            if (extensions.stream().filter(Signatures::isExtension).distinct().count() != extensions.size()) {
                throw new Refusal("bad-signature", "signedextattrs repeats a name, or has a forbidden one");
            }
            if (!Arrays.equals(decode(claims.required("core").asText()), coreDigest(attributes, value))
                    || !Arrays.equals(decode(claims.required("ext").asText()), digest(texts(attributes, extensions)))) {
                throw new Refusal("bad-signature", "the event has changed since it was signed");
            }
            Keys.Listed signer = signer(envelope.required("signatures"), message(payload), keyring);
            return new Verified(signer, onlySigned(attributes, extensions));
        } catch (IOException | IllegalArgumentException error) {
            throw new Refusal("bad-signature", "the signature is malformed");
        }
    }

    private static Keys.Listed signer(JsonNode signatures, byte[] message, Map<String, Keys.Listed> keyring)
            throws Refusal {
        if (signatures.size() > MAX_SIGNATURES) {
            throw new Refusal("bad-signature", "there are too many signatures");
        }
        boolean unknown = false;
        boolean compromised = false;
        for (JsonNode signature : signatures) {
            String id = signature.path("keyid").asText("");
            Keys.Listed listed = keyring.get(id);
            if (listed == null) {
                unknown |= !id.isEmpty();
            } else if (Keys.verifies(listed.key(), message, decode(signature.required("sig").asText()))) {
                if (!listed.compromised()) {
                    return listed;
                }
                compromised = true;
            }
        }
        String reason = unknown ? "unknown-key" : compromised ? "compromised-key" : "bad-signature";
        throw new Refusal(reason, "no signature counts");
    }

    private static Map<String, String> onlySigned(Map<String, String> attributes, List<String> extensions)
            throws Refusal {
        var signed = new LinkedHashMap<String, String>();
        for (String name : attributes.keySet()) {
            boolean listed = Attributes.CORE.contains(name) || extensions.contains(name);
            // An empty attribute has the digest of an absent one, so anyone could have added it.
            if (listed && !attributes.get(name).isEmpty()) {
                signed.put(name, attributes.get(name));
            } else if (Attributes.isKnown(name) && !Attributes.TRACE.contains(name) && !name.equals("dssematerial")) {
                throw new Refusal("bad-signature", name + " is not signed");
            }
        }
        return signed;
    }

    private static boolean isExtension(String name) {
        return !Attributes.CORE.contains(name) && !name.equals("dssematerial");
    }

    private static byte[] coreDigest(Map<String, String> attributes, byte[] value) {
        return digest(Stream.concat(texts(attributes, Attributes.CORE), Stream.of(value)));
    }

    private static Stream<byte[]> texts(Map<String, String> attributes, List<String> names) {
        return names.stream().map(name -> {
            String text = attributes.getOrDefault(name, "");
            if (Attributes.TIMES.contains(name) && !text.isEmpty()) {
                text = Attributes.parseTime(text).truncatedTo(ChronoUnit.SECONDS).toString();
            }
            return text.getBytes(UTF_8);
        });
    }

    private static byte[] digest(Stream<byte[]> parts) {
        var digests = new ByteArrayOutputStream();
        parts.map(Sha256::of).forEachOrdered(digests::writeBytes);
        return Sha256.of(digests.toByteArray());
    }

    private static byte[] message(byte[] payload) {
        var message = new ByteArrayOutputStream();
        String head = "DSSEv1 " + PAYLOAD_TYPE.length() + " " + PAYLOAD_TYPE + " " + payload.length + " ";
        message.writeBytes(head.getBytes(UTF_8));
        message.writeBytes(payload);
        return message.toByteArray();
    }

    private static String encode(byte[] bytes) {
        return Base64.getEncoder().encodeToString(bytes);
    }

    /** DSSE lets a writer use either alphabet, with or without padding. */
    private static byte[] decode(String text) {
        return Base64.getDecoder().decode(text.replace('-', '+').replace('_', '/'));
    }
}
