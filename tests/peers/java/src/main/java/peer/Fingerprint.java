package peer;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import com.fasterxml.jackson.databind.node.TextNode;
import java.util.HashSet;
import java.util.Objects;
import java.util.Set;
import org.apache.avro.Schema;

/** The fingerprint of an Avro schema: its canonical form, with the logical types kept. */
final class Fingerprint {
    static final String URN_PREFIX = "urn:esp:schema:sha256:";

    private Fingerprint() {}

    static JsonNode canonicalForm(Schema schema) {
        return reduce(schema, new HashSet<>());
    }

    /** The value of {@code dataschema} for data that was written with this schema. */
    static String urn(Schema schema) {
        return URN_PREFIX + Sha256.hex(Json.bytes(canonicalForm(schema)));
    }

    /** Keeps what bears on the data. The keys come out in the order in which they go in. */
    private static JsonNode reduce(Schema schema, Set<String> defined) {
        String type = schema.getType().getName();
        ObjectNode node = Json.object().put("type", type);
        return switch (schema.getType()) {
            case UNION -> Json.of(schema.getTypes().stream().map(branch -> reduce(branch, defined)).toList());
            case ARRAY -> node.set("items", reduce(schema.getElementType(), defined));
            case MAP -> node.set("values", reduce(schema.getValueType(), defined));
            case RECORD, ENUM, FIXED ->
                defined.add(schema.getFullName()) ? define(schema, defined) : new TextNode(schema.getFullName());
            default -> addLogicalType(schema, node).size() > 1 ? node : new TextNode(type);
        };
    }

    private static JsonNode define(Schema schema, Set<String> defined) {
        ObjectNode node = Json.object().put("name", schema.getFullName()).put("type", schema.getType().getName());
        switch (schema.getType()) {
            case ENUM -> node.set("symbols", Json.of(schema.getEnumSymbols()));
            case FIXED -> addLogicalType(schema, node.put("size", schema.getFixedSize()));
            default -> {
                var fields = node.putArray("fields");
                for (Schema.Field field : schema.getFields()) {
                    fields.addObject().put("name", field.name()).set("type", reduce(field.schema(), defined));
                }
            }
        }
        return node;
    }

    /** From the properties, because {@code getLogicalType} hides one that is unknown or invalid. */
    private static ObjectNode addLogicalType(Schema schema, ObjectNode node) {
        if (schema.getObjectProp("logicalType") instanceof String name) {
            node.put("logicalType", name);
            if (name.equals("decimal")
                    && schema.getObjectProp("precision") instanceof Integer precision
                    && Objects.requireNonNullElse(schema.getObjectProp("scale"), 0) instanceof Integer scale
                    && precision >= 0
                    && scale >= 0) {
                node.put("precision", precision).put("scale", scale);
            }
        }
        return node;
    }
}
