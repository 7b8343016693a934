package peer;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.io.InterruptedIOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import org.apache.avro.Schema;

/** The two calls of Confluent's registry API that a client needs. */
final class Registry {
    private static final int NO_SUCH_SCHEMA = 40403;

    private final HttpClient http = HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();
    private final Map<Integer, Schema> cache = new HashMap<>();
    private final String url;

    Registry(String url) {
        this.url = url;
    }

    int register(String subject, Schema schema) throws IOException {
        byte[] body = Json.bytes(Json.object().put("schema", schema.toString()));
        JsonNode reply = call(request("/subjects/" + subject + "/versions")
                .header("Content-Type", "application/vnd.schemaregistry.v1+json")
                .POST(HttpRequest.BodyPublishers.ofByteArray(body)));
        return member(reply, "id").asInt();
    }

    /** An outage is an exception: it says nothing about a record, so it must not become a refusal. */
    Optional<Schema> find(int id) throws IOException {
        if (id >= 0 && !cache.containsKey(id)) {
            JsonNode reply = call(request("/schemas/ids/" + id));
            if (reply.path("error_code").asInt() != NO_SUCH_SCHEMA) {
                cache.put(id, new Schema.Parser().parse(member(reply, "schema").asText()));
            }
        }
        return Optional.ofNullable(cache.get(id));
    }

    private HttpRequest.Builder request(String path) {
        return HttpRequest.newBuilder(URI.create(url + path)).timeout(Duration.ofSeconds(60));
    }

    private JsonNode call(HttpRequest.Builder request) throws IOException {
        try {
            return Json.parse(http.send(request.build(), HttpResponse.BodyHandlers.ofByteArray()).body());
        } catch (InterruptedException error) {
            Thread.currentThread().interrupt();
            throw new InterruptedIOException("while waiting for the registry");
        }
    }

    private static JsonNode member(JsonNode reply, String name) throws IOException {
        if (!reply.has(name)) {
            throw new IOException("the registry answered " + reply);
        }
        return reply.get(name);
    }
}
