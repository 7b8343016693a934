package peer;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.security.GeneralSecurityException;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.Consumer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.kstream.Windowed;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.processor.api.Record;

/** A derived product in Kafka Streams: what each account received in each hour. */
final class HourlyTotals {
    private static final String PROCESSING_VERSION = "1";
    private static final TimeWindows HOURS = TimeWindows.ofSizeAndGrace(Duration.ofHours(1), Duration.ofMinutes(10));

    private final String receipts;
    private final EventReader reader;
    private final Consumer<Refusal> onRefusal;
    private final Contract output;
    private final EventWriter writer;

    HourlyTotals(String receipts, EventReader reader, Consumer<Refusal> onRefusal, Contract output, Registry registry)
            throws IOException {
        this.receipts = receipts;
        this.reader = reader;
        this.onRefusal = onRefusal;
        this.output = output;
        this.writer = new EventWriter(output, "service:hourly-totals", registry);
    }

    static Contract contract(String topicPrefix) {
        return new Contract(
                topicPrefix + "treasury.hourly-totals", "treasury", "treasury.hourly-totals",
                "com.acme.treasury.hour-totalled", "observation", 1, 0,
                "internal", "account", false, Optional.empty());
    }

    /** Each total is an event of its own. */
    Topology enveloped() {
        var builder = new StreamsBuilder();
        totals(builder).process(Envelop::new).to(output.topic(), Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));
        return builder.build();
    }

    /** The mistake: each total leaves with the headers of the last payment that went into it. */
    Topology naive() {
        var builder = new StreamsBuilder();
        totals(builder)
                .map((hour, total) -> KeyValue.pair(hour.key(), Json.bytes(data(hour, total))))
                .to(output.topic(), Produced.with(Serdes.String(), Serdes.ByteArray()));
        return builder.build();
    }

    private KStream<Windowed<String>, Total> totals(StreamsBuilder builder) {
        return builder.stream(receipts, Consumed.with(Serdes.String(), Serdes.ByteArray()))
                .processValues(Open::new)
                .groupByKey(Grouped.with(Serdes.String(), Total.SERDE))
                .windowedBy(HOURS)
                .reduce(Total::plus)
                // An hour has one id, so a consumer would keep its first update and drop the rest.
                .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
                .toStream();
    }

    private static JsonNode data(Windowed<String> hour, Total total) {
        return Json.object()
                .put("account", hour.key())
                .put("hour", hour.window().startTime().toString())
                .put("amount", total.amount().toPlainString());
    }

    record Total(BigDecimal amount, Lineage lineage) {
        static final Serde<Total> SERDE = Serdes.serdeFrom(
                (topic, total) -> total == null ? null : Json.bytes(Json.of(total)),
                (topic, bytes) -> bytes == null ? null : parse(bytes));

        /** Every copy of an event has the same time, and so the same window, whose lineage knows it. */
        Total plus(Total payment) {
            if (lineage.includes(payment.lineage)) {
                return this;
            }
            return new Total(amount.add(payment.amount), lineage.plus(payment.lineage));
        }

        private static Total parse(byte[] bytes) {
            try {
                return Json.parse(bytes, Total.class);
            } catch (IOException error) {
                throw new UncheckedIOException(error);
            }
        }
    }

    /** Only a verified event gets further, so a forgery neither uses up an id nor closes a window. */
    private final class Open extends ContextualFixedKeyProcessor<String, byte[], Total> {
        @Override
        public void process(FixedKeyRecord<String, byte[]> record) {
            byte[] key = Serdes.String().serializer().serialize(receipts, record.key());
            try {
                reader.read(receipts, key, record.headers(), record.value()).ifPresent(event -> {
                    var amount = new BigDecimal(event.data().required("amount").asText());
                    var total = new Total(amount, Lineage.of(event.attributes()));
                    long occurred = Attributes.parseTime(event.attributes().get("time")).toEpochMilli();
                    context().forward(record.withValue(total).withTimestamp(occurred));
                });
            } catch (Refusal refusal) {
                onRefusal.accept(refusal);
            } catch (IOException outage) {
                throw new UncheckedIOException(outage);
            }
        }
    }

    /** Makes a new record, so that none of the source's headers passes through. */
    private final class Envelop extends ContextualProcessor<Windowed<String>, Total, byte[], byte[]> {
        @Override
        public void process(Record<Windowed<String>, Total> record) {
            Windowed<String> hour = record.key();
            var name = List.of(hour.key(), hour.window().startTime().toString());
            try {
                var event = writer.derived(
                        data(hour, record.value()), hour.window().endTime(),
                        name, record.value().lineage(), PROCESSING_VERSION, Optional.empty());
                // Retention goes by this timestamp, and the window may be long past.
                long now = context().currentSystemTimeMs();
                context().forward(new Record<>(event.key(), event.value(), now, event.headers()));
            } catch (IOException | GeneralSecurityException error) {
                throw new IllegalStateException("cannot write a total", error);
            }
        }
    }
}
