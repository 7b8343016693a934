package peer;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.math.BigDecimal;
import java.nio.file.Path;
import java.time.Instant;
import java.util.List;
import java.util.Optional;
import java.util.UUID;
import org.apache.avro.Schema;
import org.apache.avro.generic.GenericData;
import org.apache.avro.generic.GenericRecord;

/** The contracts that this program shares with esp's tests. Put your own in their place. */
final class Payments {
    private Payments() {}

    static List<Contract> contracts(Path folder, String topicPrefix) throws IOException {
        Schema schema = new Schema.Parser().parse(folder.resolve("payment-received.avsc").toFile());
        var received = new Contract(
                topicPrefix + "payments.receipts", "payments", "payments.receipts",
                "com.acme.payment.received", "state-change", 1, 0,
                "internal", "account", true, Optional.of(new Received(schema)));
        var screened = new Contract(
                topicPrefix + "payments.screenings", "payments", "payments.screenings",
                "com.acme.payment.screened", "observation", 1, 0,
                "internal", "account", false, Optional.empty());
        return List.of(received, screened);
    }

    private record Received(Schema schema) implements Contract.AvroMapping {
        @Override
        public GenericRecord toAvro(JsonNode payment) {
            String name = payment.required("method").fieldNames().next();
            Schema methods = schema.getField("method").schema();
            int branch = methods.getIndexNamed("com.acme.Method." + name);
            var method = new GenericData.Record(methods.getTypes().get(branch));
            payment.get("method").get(name).forEachEntry((field, text) -> method.put(field, text.asText()));

            var record = new GenericData.Record(schema);
            record.put("payment_id", UUID.fromString(payment.required("payment_id").asText()));
            record.put("account", payment.required("account").asText());
            record.put("amount", new BigDecimal(payment.required("amount").asText()));
            record.put("booked_at", Attributes.parseTime(payment.required("booked_at").asText()));
            record.put("method", method);
            record.put("reference", payment.path("reference").textValue());
            return record;
        }

        @Override
        public JsonNode fromAvro(GenericRecord record) {
            Object reference = record.hasField("reference") ? record.get("reference") : null;
            var payment = Json.object()
                    .put("payment_id", ((UUID) record.get("payment_id")).toString())
                    .put("account", record.get("account").toString())
                    .put("amount", ((BigDecimal) record.get("amount")).toPlainString())
                    .put("booked_at", ((Instant) record.get("booked_at")).toString())
                    .put("reference", reference == null ? null : reference.toString());

            var method = (GenericRecord) record.get("method");
            var details = payment.putObject("method").putObject(method.getSchema().getName());
            for (Schema.Field field : method.getSchema().getFields()) {
                details.put(field.name(), method.get(field.pos()).toString());
            }
            return payment;
        }
    }
}
