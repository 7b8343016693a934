package peer;

import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The events that went into a result, and the highest classification among them. */
record Lineage(List<Reference> sources, String classification) {
    record Reference(String source, String id) {}

    static Lineage of(Map<String, String> attributes) {
        var event = new Reference(attributes.get("source"), attributes.get("id"));
        return new Lineage(List.of(event), attributes.get("dataclassification"));
    }

    boolean includes(Lineage other) {
        return sources.containsAll(other.sources);
    }

    Lineage plus(Lineage other) {
        return new Lineage(
                Stream.concat(sources.stream(), other.sources.stream()).toList(),
                Attributes.higherClassification(classification, other.classification));
    }
}
