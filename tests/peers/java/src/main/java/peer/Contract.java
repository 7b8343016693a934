package peer;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Optional;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericRecord;

/** One major version of an event type. Without {@code avro}, its data is JSON. */
record Contract(
        String topic,
        String context,
        String product,
        String type,
        String eventClass,
        int major,
        int minor,
        String classification,
        String subjectField,
        boolean signed,
        Optional<AvroMapping> avro) {

    /** The schema that this program writes, and the way between its own data and Avro's. */
    interface AvroMapping {
        Schema schema();

        GenericRecord toAvro(JsonNode data);

        JsonNode fromAvro(GenericRecord record);
    }

    String source() {
        return "urn:esp:" + context + ":" + product;
    }

    String mediaType() {
        return avro.isPresent() ? "application/avro" : "application/json";
    }
}
