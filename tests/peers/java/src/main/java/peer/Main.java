package peer;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.GeneralSecurityException;
import java.security.KeyPair;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import org.apache.avro.Schema;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.internals.BuiltInPartitioner;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.streams.Topology;

/** The commands that tests/peers/README.md lists. */
public final class Main {
    private final Path folder;

    private Main(String folder) {
        this.folder = Path.of(folder);
    }

    public static void main(String[] arguments) throws Exception {
        switch (arguments.length == 0 ? "" : arguments[0] + "/" + (arguments.length - 1)) {
            case "write/2" -> new Main(arguments[1]).write(arguments[2]);
            case "read/2" -> new Main(arguments[1]).read(arguments[2]);
            case "fingerprints/1" -> new Main(arguments[1]).fingerprints();
            case "partitions/1" -> new Main(arguments[1]).partitions();
            case "records/1" -> new Main(arguments[1]).records();
            case "totals/3" -> new Main(arguments[1]).totals(arguments[2], arguments[3], HourlyTotals::enveloped);
            case "naive-totals/3" -> new Main(arguments[1]).totals(arguments[2], arguments[3], HourlyTotals::naive);
            default -> {
                System.err.println("usage: write|read FOLDER TOPIC_PREFIX, fingerprints|partitions|records FOLDER,"
                        + " or totals|naive-totals FOLDER TOPIC_PREFIX APPLICATION_ID");
                System.exit(1);
            }
        }
    }

    private void write(String prefix) throws Exception {
        var registry = new Registry(variable("ESP_REGISTRY_URL"));
        var writers = new HashMap<String, EventWriter>();
        for (Contract contract : Payments.contracts(folder, prefix)) {
            writers.put(contract.type(), new EventWriter(contract, "service:java-peer", registry));
        }
        var records = new ArrayList<ProducerRecord<byte[], byte[]>>();
        for (String line : new String(System.in.readAllBytes(), UTF_8).lines().toList()) {
            JsonNode event = Json.parse(utf8(line));
            var time = Attributes.parseTime(event.required("time").asText());
            var extensions = new HashMap<String, String>();
            event.required("extensions").forEachEntry((name, text) -> extensions.put(name, text.asText()));
            EventWriter writer = writers.get(event.required("type").asText());
            records.add(writer.record(event.required("data"), time, extensions, key(event.required("key"))));
        }
        new Kafka(variable("ESP_KAFKA_BROKERS")).send(records);
    }

    private void read(String prefix) throws IOException, GeneralSecurityException {
        EventReader reader = reader(prefix, "internal", new Registry(variable("ESP_REGISTRY_URL"))::find);
        var topics = reader.contracts().stream().map(Contract::topic).toList();
        for (var record : new Kafka(variable("ESP_KAFKA_BROKERS")).readToEnd(topics)) {
            print(verdict(reader, record.topic(), record.key(), record.headers(), record.value()));
        }
    }

    private void fingerprints() throws IOException {
        for (JsonNode vector : load("fingerprints.json")) {
            Schema schema = schema(vector.get("schema"));
            print(Json.object()
                    .put("canonical", Fingerprint.canonicalForm(schema).toString())
                    .put("dataschema", Fingerprint.urn(schema)));
        }
    }

    private void partitions() throws IOException {
        for (JsonNode vector : load("partitions.json")) {
            byte[] key = utf8(vector.get("key").asText());
            var chosen = Json.object();
            vector.get("partitions").fieldNames().forEachRemaining(count ->
                    chosen.put(count, BuiltInPartitioner.partitionForKey(key, Integer.parseInt(count))));
            print(chosen);
        }
    }

    private void records() throws IOException, GeneralSecurityException {
        JsonNode schemas = load("schemas.json");
        EventReader.Schemas byId = id -> Optional.ofNullable(schemas.get(Integer.toString(id))).map(Main::schema);
        EventReader reader = reader("", "internal", byId);
        for (JsonNode vector : load("records.json")) {
            var headers = new RecordHeaders();
            vector.get("headers").forEach(pair -> headers.add(pair.get(0).asText(), utf8(pair.get(1).textValue())));
            byte[] value = vector.get("value").isNull() ? null : HexFormat.of().parseHex(vector.get("value").asText());
            print(verdict(reader, vector.get("topic").asText(), utf8(vector.get("key").textValue()), headers, value));
        }
    }

    private void totals(String prefix, String application, Function<HourlyTotals, Topology> topology) throws Exception {
        var registry = new Registry(variable("ESP_REGISTRY_URL"));
        String receipts = prefix + "payments.receipts";
        var totals = new HourlyTotals(
                receipts,
                reader(prefix, "restricted", registry::find),
                refusal -> print(refused(refusal)),
                HourlyTotals.contract(prefix),
                registry);
        new Streams(variable("ESP_KAFKA_BROKERS"), application).runToEnd(topology.apply(totals), receipts);
    }

    private EventReader reader(String prefix, String clearance, EventReader.Schemas schemas)
            throws IOException, GeneralSecurityException {
        var keyring = Keys.loadKeyring(folder.resolve("keys/keys.toml"));
        return new EventReader(Payments.contracts(folder, prefix), clearance, keyring, schemas);
    }

    private Optional<KeyPair> key(JsonNode name) throws IOException, GeneralSecurityException {
        if (name.isNull()) {
            return Optional.empty();
        }
        String stem = "keys/" + name.asText();
        return Optional.of(Keys.loadPair(folder.resolve(stem + ".pem"), folder.resolve(stem + ".pub.pem")));
    }

    private static JsonNode verdict(EventReader reader, String topic, byte[] key, Headers headers, byte[] value)
            throws IOException {
        try {
            return reader.read(topic, key, headers, value).map(Main::accepted).orElse(Json.of("skipped"));
        } catch (Refusal refusal) {
            return refused(refusal);
        }
    }

    private static JsonNode refused(Refusal refusal) {
        System.err.println(refusal.getMessage());
        return Json.object().put("refused", refusal.reason);
    }

    private static JsonNode accepted(EventReader.Event event) {
        var extensions = new HashMap<>(event.attributes());
        extensions.keySet().removeIf(Attributes::isKnown);
        var accepted = Json.object()
                .put("time", Attributes.parseTime(event.attributes().get("time")).toString())
                .put("signed_by", event.signedBy().orElse(null));
        accepted.set("extensions", Json.of(extensions));
        accepted.set("data", event.data());
        return Json.object().set("accepted", accepted);
    }

    private JsonNode load(String file) throws IOException {
        return Json.parse(Files.readAllBytes(folder.resolve(file)));
    }

    private static Schema schema(JsonNode json) {
        return new Schema.Parser().parse(json.toString());
    }

    private static byte[] utf8(String text) {
        return text == null ? null : text.getBytes(UTF_8);
    }

    private static String variable(String name) {
        return Objects.requireNonNull(System.getenv(name), name + " is not set");
    }

    /** As bytes, because {@code println} would encode by the locale. */
    private static void print(JsonNode line) {
        System.out.writeBytes(utf8(line + "\n"));
    }
}
