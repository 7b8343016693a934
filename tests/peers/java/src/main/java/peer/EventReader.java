package peer;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.Set;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericRecord;
import org.apache.kafka.common.header.Headers;

/** Reads facts in the binary mode. Its caller must drop a repeated source and id. */
record EventReader(List<Contract> contracts, String clearance, Map<String, Keys.Listed> keyring, Schemas schemas) {
    record Event(Map<String, String> attributes, JsonNode data, Optional<String> signedBy) {}

    interface Schemas {
        Optional<Schema> find(int id) throws IOException;
    }

    private static final Set<String> OPEN_TO_AI =
            Set.of("observation", "inference", "recommendation", "proposed-action");

    /** Empty for a record that is not for this reader. */
    Optional<Event> read(String topic, byte[] key, Headers headers, byte[] value) throws Refusal, IOException {
        Map<String, String> attributes = Attributes.from(headers);
        if (!attributes.containsKey("type")) {
            throw new Refusal("not-a-cloudevent", "there is no type");
        }
        Contract contract = contractOf(attributes.get("type"));
        if (contract == null) {
            if (contractOf(attributes.get("esprevises")) != null) {
                throw new Refusal("unhandled-revision", "an event that was read is revised");
            }
            return Optional.empty();
        }
        Attributes.requireWellFormed(attributes);
        requireAsDeclared(contract, topic, key, attributes);

        Optional<String> signedBy = Optional.empty();
        if (contract.signed()) {
            var verified = verify(contract, attributes, Objects.requireNonNullElse(value, new byte[0]));
            attributes = verified.attributes();
            signedBy = Optional.of(verified.signer().principal());
        }
        if (Integer.parseInt(attributes.get("espversion").split("\\.")[0]) != contract.major()) {
            var majors = List.of(attributes.getOrDefault("espmajors", "").split(","));
            require(majors.contains(Integer.toString(contract.major())), "unsupported-version", "no copy can be read");
            return Optional.empty();
        }
        int level = Attributes.CLASSIFICATIONS.indexOf(attributes.get("dataclassification"));
        require(level <= Attributes.CLASSIFICATIONS.indexOf(clearance), "above-clearance", "it is classified higher");

        JsonNode data = data(contract, attributes, value);
        String subject = data.path(contract.subjectField()).asText();
        require(subject.equals(attributes.get("subject")), "wrong-subject", "the data is about another subject");
        return Optional.of(new Event(attributes, data, signedBy));
    }

    private Contract contractOf(String type) {
        return contracts.stream().filter(contract -> contract.type().equals(type)).findAny().orElse(null);
    }

    private static void requireAsDeclared(Contract contract, String topic, byte[] key, Map<String, String> attributes)
            throws Refusal {
        require(topic.equals(contract.topic()), "wrong-topic", "it belongs on " + contract.topic());
        require(attributes.get("source").equals(contract.source()), "wrong-source", "it has another owner");
        require(attributes.get("espclass").equals(contract.eventClass()), "wrong-class", "its type has another");
        require(!attributes.containsKey("esprevises"), "bad-attribute", "only a revision revises");
        byte[] subject = attributes.get("subject").getBytes(StandardCharsets.UTF_8);
        require(Arrays.equals(key, subject), "wrong-subject", "the key is not the subject");
        boolean byAi = Attributes.actorKind(attributes).equals("ai-agent");
        require(!byAi || OPEN_TO_AI.contains(contract.eventClass()), "forbidden-actor", "it is not for an AI agent");
    }

    private Signatures.Verified verify(Contract contract, Map<String, String> attributes, byte[] value) throws Refusal {
        var verified = Signatures.verify(attributes, value, keyring);
        Keys.Listed signer = verified.signer();
        require(signer.context().equals(contract.context()), "wrong-owner", "the key is another context's");
        String kind = Attributes.actorKind(attributes);
        require(signer.actors().contains(kind), "forbidden-actor", "the key does not sign for a " + kind);
        // A signature covers the schema's id, but only the fingerprint says what the id meant.
        require(contract.avro().isEmpty() || hasFingerprint(attributes), "bad-attribute", "it has no fingerprint");
        return verified;
    }

    private JsonNode data(Contract contract, Map<String, String> attributes, byte[] value) throws Refusal, IOException {
        String mediaType = attributes.getOrDefault("datacontenttype", contract.mediaType()).split(";", 2)[0];
        require(mediaType.strip().equalsIgnoreCase(contract.mediaType()), "bad-attribute", "it has another media type");
        require(value != null, "no-data", "there is no value");
        if (contract.avro().isEmpty()) {
            return json(value);
        }

        Schema schema = schemas.find(AvroValue.schemaId(value))
                .orElseThrow(() -> new Refusal("unknown-schema", "the registry lacks the schema"));
        boolean isNamed = Fingerprint.urn(schema).equals(attributes.get("dataschema"));
        require(isNamed || !hasFingerprint(attributes), "wrong-schema", "dataschema names another schema");
        GenericRecord record = AvroValue.decode(value, schema);
        try {
            return contract.avro().get().fromAvro(record);
        } catch (RuntimeException error) {
            throw new Refusal("incompatible-schema", "a field is missing or of another type");
        }
    }

    private static boolean hasFingerprint(Map<String, String> attributes) {
        return attributes.getOrDefault("dataschema", "").startsWith(Fingerprint.URN_PREFIX);
    }

    private static JsonNode json(byte[] value) throws Refusal {
        try {
            JsonNode data = Json.parse(value);
            require(data.isObject(), "bad-data", "the value is not an object");
            return data;
        } catch (IOException error) {
            throw new Refusal("bad-data", "the value is not JSON");
        }
    }

    private static void require(boolean condition, String reason, String detail) throws Refusal {
        if (!condition) {
            throw new Refusal(reason, detail);
        }
    }
}
