package peer;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;

/** Runs a Kafka Streams application. A service would go on where this one stops. */
record Streams(String brokers, String application) {
    /** Returns once all that is now in {@code input} has been processed, and the results are committed. */
    void runToEnd(Topology topology, String input) throws IOException, ExecutionException, InterruptedException {
        Path state = Files.createTempDirectory("streams");
        try (var admin = Admin.create(Map.of("bootstrap.servers", brokers));
                var streams = new KafkaStreams(topology, settings(state))) {
            Map<TopicPartition, Long> ends = ends(admin, input);
            streams.start();
            while (!hasCommitted(admin, ends)) {
                if (!streams.state().isRunningOrRebalancing()) {
                    throw new IllegalStateException(application + " has failed; the log says why");
                }
                Thread.sleep(50);
            }
        } finally {
            delete(state);
        }
    }

    private StreamsConfig settings(Path state) {
        return new StreamsConfig(Map.of(
                StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, brokers,
                StreamsConfig.APPLICATION_ID_CONFIG, application,
                // The stores, the output and the offsets then move together.
                StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2,
                // The default is ten seconds, which a busy test machine can exceed.
                StreamsConfig.producerPrefix("transaction.timeout.ms"), 60_000,
                // With a cache, the moment of a flush would affect when a window is seen to close.
                StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0,
                StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, BuiltInDslStoreSuppliers.InMemoryDslStoreSuppliers.class,
                StreamsConfig.STATE_DIR_CONFIG, state.toString()));
    }

    private static Map<TopicPartition, Long> ends(Admin admin, String topic)
            throws ExecutionException, InterruptedException {
        var latest = new HashMap<TopicPartition, OffsetSpec>();
        for (var found : admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic).partitions()) {
            latest.put(new TopicPartition(topic, found.partition()), OffsetSpec.latest());
        }
        var ends = new HashMap<TopicPartition, Long>();
        admin.listOffsets(latest).all().get().forEach((partition, end) -> ends.put(partition, end.offset()));
        return ends;
    }

    private boolean hasCommitted(Admin admin, Map<TopicPartition, Long> ends)
            throws ExecutionException, InterruptedException {
        var committed = admin.listConsumerGroupOffsets(application).partitionsToOffsetAndMetadata().get();
        return ends.entrySet().stream().allMatch(end -> {
            var reached = committed.get(end.getKey());
            return (reached == null ? 0 : reached.offset()) >= end.getValue();
        });
    }

    private static void delete(Path folder) throws IOException {
        try (var paths = Files.walk(folder)) {
            for (Path path : paths.sorted(Comparator.reverseOrder()).toList()) {
                Files.delete(path);
            }
        }
    }
}
