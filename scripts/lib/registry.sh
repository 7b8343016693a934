# shellcheck shell=bash
# Apicurio Registry, storing in memory, reached through its Confluent-compatible API.
# Needs maven.sh, ports.sh, process.sh and state.sh.

: "${state:?}"

registry_start() {
    local port
    port_pick port
    registry_url=http://127.0.0.1:$port/apis/ccompat/v6

    # Its own temporary directory, so that `down` also removes what it unpacks.
    mkdir "$state/registry"
    # It is never busy, so the JVM is tuned to start quickly and leave the cores to the tests.
    process_start registry TERM java -Xmx512m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
        -Djava.io.tmpdir="$state/registry" -Djava.net.preferIPv4Stack=true \
        -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$port" \
        -jar "$(maven_output registry)/quarkus-run.jar"

    state_export env ESP_REGISTRY_URL "$registry_url"
}

registry_answers() {
    curl --fail --silent --noproxy '*' --max-time 5 "$registry_url/subjects"
}
