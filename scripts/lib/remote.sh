# shellcheck shell=bash
# A second Kafka cluster with a registry of its own, from which the tests of federation copy records.
# Needs kafka.sh, maven.sh, ports.sh, process.sh, registry.sh and state.sh.

: "${state:?}"

# Set by remote_kafka_start.
declare remote_kafka_port remote_controller_port

remote_kafka_start() {
    port_pick remote_kafka_port
    port_pick remote_controller_port
    kafka_classpath="$(maven_output kafka)/*"

    local settings=$state/remote_kafka.properties
    {
        kafka_node_settings remote_kafka "$remote_controller_port" \
            "PLAINTEXT://127.0.0.1:$remote_kafka_port"
        # The default would take half of the heap.
        echo log.cleaner.dedupe.buffer.size=8388608
    } >"$settings"
    process_prepare remote_kafka kafka_tool kafka.tools.StorageTool format \
        --config "$settings" --cluster-id "$(openssl rand -hex 11)"

    # It holds a few records, so the JVM is tuned to start quickly and leave the cores to the tests.
    process_start remote_kafka TERM java -Xmx256m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
        -Djava.net.preferIPv4Stack=true -Dorg.slf4j.simpleLogger.showDateTime=true \
        -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS \
        -cp "$kafka_classpath" kafka.Kafka "$settings"

    state_export test-env ESP_TEST_REMOTE_BROKERS "127.0.0.1:$remote_kafka_port"
}

remote_kafka_answers() {
    kafka_node_answers remote_kafka "$remote_kafka_port"
}

remote_registry_start() {
    registry_node_start remote_registry 256m
    state_export test-env ESP_TEST_REMOTE_REGISTRY_URL "$(registry_node_url remote_registry)"
}

remote_registry_answers() {
    registry_node_answers remote_registry
}
