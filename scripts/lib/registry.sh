# shellcheck shell=bash
# Apicurio Registry, storing in memory, reached through its Confluent-compatible API.
# Needs maven.sh, ports.sh, process.sh and state.sh.

: "${state:?}"

# By server name.
declare -gA registry_ports

registry_start() {
    registry_node_start registry 512m
    state_export env ESP_REGISTRY_URL "$(registry_node_url registry)"
}

registry_answers() {
    registry_node_answers registry
}

# registry_node_start NAME HEAP
registry_node_start() {
    local name=$1 heap=$2 port
    port_pick port
    registry_ports[$name]=$port

    # Its own temporary directory, so that `down` also removes what it unpacks.
    mkdir "$state/$name"
    # It is never busy, so the JVM is tuned to start quickly and leave the cores to the tests.
    process_start "$name" TERM java "-Xmx$heap" -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
        -Djava.io.tmpdir="$state/$name" -Djava.net.preferIPv4Stack=true \
        -Dquarkus.http.host=127.0.0.1 -Dquarkus.http.port="$port" \
        -jar "$(maven_output registry)/quarkus-run.jar"
}

# registry_node_url NAME
registry_node_url() {
    echo "http://127.0.0.1:${registry_ports[$1]}/apis/ccompat/v6"
}

# registry_node_answers NAME
registry_node_answers() {
    curl --fail --silent --noproxy '*' --max-time 5 "$(registry_node_url "$1")/subjects"
}
