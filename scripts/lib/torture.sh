# shellcheck shell=bash
# Prepares the fault harness's servers. Needs kafka.sh, maven.sh, ports.sh, postgres.sh, process.sh and state.sh.

: "${state:?}"

# process_start NAME STOP_SIGNAL COMMAND...
#
# Takes the place of the one in process.sh. The supervisor kills and restarts servers, so it must be
# their parent: this only writes the command to NAME.sh, which passes on its own arguments. The
# kernel sends the stop signal when the supervisor ends, however it ends.
process_start() {
    local name=$1 stop_signal=$2
    shift 2
    # A change of user clears that signal, so one setpriv must do both.
    [[ $1 != setpriv ]] || shift
    echo "exec setpriv --pdeathsig $stop_signal ${*@Q} \"\$@\"" >"$state/$name.sh"
}

# The server, and the means to copy it to a second port, where a standby or a backup starts.
torture_prepare_postgres() {
    local spare as_owner=()
    postgres_start
    ((EUID != 0)) || as_owner=(setpriv --reuid postgres --regid postgres --init-groups)
    process_start backup KILL "${as_owner[@]}" "${postgres_programs:?}/pg_basebackup" \
        --host 127.0.0.1 --no-password --checkpoint fast --no-sync --no-manifest
    port_pick spare
    state_export env ESP_TORTURE_SPARE_PORT "$spare"
}

# Three nodes, each both broker and controller. Workers reach them through the supervisor's proxies,
# whose ports the brokers advertise.
torture_prepare_kafka() {
    local node cluster_id internal client proxy controller
    local listeners=() voters=() routes=() brokers=() formatting=()
    # shellcheck disable=SC2034 # kafka_tool reads it.
    kafka_classpath="$(maven_output kafka)/*"
    cluster_id=$(openssl rand -hex 11)

    for node in 0 1 2; do
        port_pick internal
        port_pick client
        port_pick proxy
        port_pick controller
        listeners+=("listeners=INTERNAL://127.0.0.1:$internal,CLIENT://127.0.0.1:$client,CONTROLLER://127.0.0.1:$controller
advertised.listeners=INTERNAL://127.0.0.1:$internal,CLIENT://127.0.0.1:$proxy")
        voters+=("$node@127.0.0.1:$controller")
        routes+=("$proxy:$client")
        brokers+=("127.0.0.1:$internal")
    done

    local IFS=,
    for node in 0 1 2; do
        torture_kafka_settings "$node" "${listeners[node]}" "${voters[*]}" >"$state/kafka-$node.properties"
        process_prepare "kafka-$node" kafka_tool kafka.tools.StorageTool format \
            --config "kafka-$node.properties" --cluster-id "$cluster_id" &
        formatting+=($!)
    done
    state_export env ESP_KAFKA_BROKERS "${brokers[*]}"
    state_export env ESP_TORTURE_BROKER_ROUTES "${routes[*]}"
    unset IFS

    for node in 0 1 2; do
        wait "${formatting[node]}"
        # Three JVMs restart again and again beside a dozen other processes, perhaps on two cores.
        process_start "kafka-$node" KILL java -Xmx384m -XX:TieredStopAtLevel=1 -XX:+UseSerialGC \
            -XX:-UsePerfData -Djava.net.preferIPv4Stack=true -Djava.io.tmpdir="$state" \
            -Dorg.slf4j.simpleLogger.defaultLogLevel=warn -Dorg.slf4j.simpleLogger.showDateTime=true \
            -Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS \
            -cp "$kafka_classpath" kafka.Kafka "kafka-$node.properties"
    done
}

# torture_kafka_settings NODE LISTENERS VOTERS
torture_kafka_settings() {
    cat <<PROPERTIES
node.id=$1
process.roles=broker,controller
log.dirs=$state/kafka-$1

$2
listener.security.protocol.map=INTERNAL:PLAINTEXT,CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=INTERNAL
controller.listener.names=CONTROLLER
controller.quorum.voters=$3

default.replication.factor=3
min.insync.replicas=2
auto.create.topics.enable=false
offsets.topic.num.partitions=3

# A failure is noticed in seconds, so that a run has time for many.
broker.session.timeout.ms=3000
broker.heartbeat.interval.ms=500
group.min.session.timeout.ms=1000
group.initial.rebalance.delay.ms=0

# The default would take a third of the heap.
log.cleaner.dedupe.buffer.size=8388608
PROPERTIES
}
