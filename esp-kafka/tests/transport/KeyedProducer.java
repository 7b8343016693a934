import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Writes a record for each key with Java's default partitioner: BROKERS TOPIC HEX_KEY... */
public class KeyedProducer {
    public static void main(String[] arguments) {
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0]);
        var bytes = new ByteArraySerializer();
        try (var producer = new KafkaProducer<>(settings, bytes, bytes)) {
            for (int i = 2; i < arguments.length; i++) {
                byte[] key = HexFormat.of().parseHex(arguments[i]);
                producer.send(new ProducerRecord<>(arguments[1], key, "java".getBytes(StandardCharsets.UTF_8)));
            }
        }
    }
}
