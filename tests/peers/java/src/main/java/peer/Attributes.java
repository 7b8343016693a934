package peer;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Map.entry;

import java.nio.ByteBuffer;
import java.nio.charset.CharacterCodingException;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.format.DateTimeParseException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.Headers;

/** CloudEvents attributes as Kafka headers. */
final class Attributes {
    /** In the order in which a signature digests them. */
    static final List<String> CORE =
            List.of("id", "source", "specversion", "type", "datacontenttype", "dataschema", "subject", "time");

    static final Set<String> TRACE = Set.of("traceparent", "tracestate");
    static final Set<String> TIMES = Set.of("time", "recordedtime", "expirytime");
    static final List<String> CLASSIFICATIONS = List.of("public", "internal", "confidential", "restricted");

    private static final String NAME = "\\P{Cc}+";
    private static final Map<String, String> REQUIRED = Map.ofEntries(
            entry("specversion", "1\\.0"),
            entry("id", NAME),
            entry("source", NAME),
            entry("subject", NAME),
            entry("time", NAME),
            entry("recordedtime", NAME),
            entry("espclass", NAME),
            entry("espversion", "\\d{1,9}\\.\\d{1,9}"),
            entry("espauthority", "authoritative|derived|translated"),
            entry("espactor", "(human|service|workflow|ai-agent):" + NAME),
            entry("dataclassification", String.join("|", CLASSIFICATIONS)));
    private static final Set<String> OPTIONAL = Set.of(
            "correlationid", "causationid", "expirytime", "dssematerial",
            "esporigin", "espsequence", "espepoch", "espevidence", "esplineage", "espprocessing", "esprevises",
            "espmajors");

    private Attributes() {}

    static boolean isKnown(String name) {
        return CORE.contains(name) || TRACE.contains(name) || REQUIRED.containsKey(name) || OPTIONAL.contains(name);
    }

    /** Leaves out null values, and the headers that are not attributes. */
    static Map<String, String> from(Headers headers) throws Refusal {
        var attributes = new LinkedHashMap<String, String>();
        for (Header header : headers) {
            boolean isMediaType = header.key().equalsIgnoreCase("content-type");
            if (header.value() == null || !(isMediaType || header.key().startsWith("ce_"))) {
                continue;
            }
            String name = isMediaType ? "datacontenttype" : header.key().substring("ce_".length());
            try {
                String text = UTF_8.newDecoder().decode(ByteBuffer.wrap(header.value())).toString();
                if (!attributes.computeIfAbsent(name, absent -> text).equals(text)) {
                    throw new Refusal("bad-attribute", name + " has two values");
                }
            } catch (CharacterCodingException error) {
                if (isKnown(name) && !TRACE.contains(name)) {
                    throw new Refusal("bad-attribute", name + " is not UTF-8");
                }
            }
        }
        return attributes;
    }

    static void addTo(Headers headers, Map<String, String> attributes) {
        attributes.forEach((name, text) ->
                headers.add(name.equals("datacontenttype") ? "content-type" : "ce_" + name, text.getBytes(UTF_8)));
    }

    static void requireWellFormed(Map<String, String> attributes) throws Refusal {
        for (var rule : REQUIRED.entrySet()) {
            String text = attributes.getOrDefault(rule.getKey(), "");
            if (text.getBytes(UTF_8).length > 1024 || !text.matches(rule.getValue())) {
                throw new Refusal("bad-attribute", rule.getKey() + " is missing or malformed");
            }
        }
        try {
            TIMES.stream().filter(attributes::containsKey).map(attributes::get).forEach(Attributes::parseTime);
        } catch (DateTimeParseException error) {
            throw new Refusal("bad-attribute", "a time is malformed");
        }
    }

    static String actorKind(Map<String, String> attributes) {
        return attributes.get("espactor").split(":", 2)[0];
    }

    static String higherClassification(String one, String other) {
        return CLASSIFICATIONS.indexOf(one) >= CLASSIFICATIONS.indexOf(other) ? one : other;
    }

    static Instant parseTime(String text) {
        return OffsetDateTime.parse(text.replace(' ', 'T')).toInstant();
    }
}
