package peer;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.time.Instant;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.UUID;
import org.apache.avro.Schema;
import org.apache.kafka.clients.producer.ProducerRecord;

/** Writes the events of one contract, in the name of one actor. */
final class EventWriter {
    private final Contract contract;
    private final Map<String, String> constants = new LinkedHashMap<>();
    private int schemaId;

    EventWriter(Contract contract, String actor, Registry registry) throws IOException {
        this.contract = contract;
        constants.put("specversion", "1.0");
        constants.put("source", contract.source());
        constants.put("type", contract.type());
        constants.put("datacontenttype", contract.mediaType());
        constants.put("espclass", contract.eventClass());
        constants.put("espversion", contract.major() + "." + contract.minor());
        constants.put("espauthority", "authoritative");
        constants.put("espactor", actor);
        constants.put("dataclassification", contract.classification());
        if (contract.avro().isPresent()) {
            Schema schema = contract.avro().get().schema();
            schemaId = registry.register(contract.topic() + "-" + contract.type() + "-v" + contract.major(), schema);
            constants.put("dataschema", Fingerprint.urn(schema));
        }
    }

    /** Makes a new event. To retry a send, send the same record: its id is its identity. */
    ProducerRecord<byte[], byte[]> record(
            JsonNode data, Instant time, Map<String, String> extensions, Optional<KeyPair> key)
            throws IOException, GeneralSecurityException {
        var attributes = new LinkedHashMap<>(extensions);
        attributes.putAll(constants);
        attributes.put("id", UUID.randomUUID().toString());
        return seal(data, time, attributes, key);
    }

    /** Makes an event of a derived product. Made again under the same {@code name}, it has the same id. */
    ProducerRecord<byte[], byte[]> derived(
            JsonNode data, Instant time, List<String> name, Lineage lineage, String processing, Optional<KeyPair> key)
            throws IOException, GeneralSecurityException {
        // As JSON, no two lists of parts run together into one text.
        byte[] wholeName = Json.bytes(Json.of(List.of(contract.source(), contract.type(), name)));
        var attributes = new LinkedHashMap<>(constants);
        attributes.put("id", UUID.nameUUIDFromBytes(wholeName).toString());
        attributes.put("espauthority", "derived");
        attributes.put("esplineage", Json.of(lineage.sources()).toString());
        attributes.put("espprocessing", processing);
        attributes.merge("dataclassification", lineage.classification(), Attributes::higherClassification);
        return seal(data, time, attributes, key);
    }

    private ProducerRecord<byte[], byte[]> seal(
            JsonNode data, Instant time, Map<String, String> attributes, Optional<KeyPair> key)
            throws IOException, GeneralSecurityException {
        String subject = data.required(contract.subjectField()).asText();
        byte[] value = contract.avro().isPresent()
                ? AvroValue.encode(schemaId, contract.avro().get().toAvro(data))
                : Json.bytes(data);

        attributes.put("subject", subject);
        attributes.put("time", time.toString());
        attributes.put("recordedtime", Instant.now().toString());
        if (key.isPresent()) {
            attributes.put("dssematerial", Signatures.sign(attributes, value, key.get()));
        } else if (contract.signed()) {
            throw new IllegalArgumentException(contract.type() + " must be signed");
        }

        var record = new ProducerRecord<>(contract.topic(), subject.getBytes(StandardCharsets.UTF_8), value);
        Attributes.addTo(record.headers(), attributes);
        return record;
    }
}
