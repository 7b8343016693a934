# shellcheck shell=bash
# A rolling deploy, its rollback and a second deploy of tests/compatibility/replica.rs, under load.
# Needs environment.sh and report.sh.

# By name, the replicas that must be running.
declare -gA replicas_pids=()

# replicas_run FOLDER SCHEMA: the folder has the programs `released` and `current`. Call it in a
# shell of its own.
replicas_run() {
    replicas_folder=$1
    environment_enter_schema "$2"
    export REPLICA_PREFIX=$2. REPLICA_KEY
    REPLICA_KEY=$(openssl genpkey -algorithm ed25519)
    query "$(<tests/compatibility/tables.sql)"
    # So that the replicas stay in this shell's process group, and end with it if it fails.
    set +m
    trap 'kill -KILL "${replicas_pids[@]}" 2>/dev/null || true' EXIT

    "$replicas_folder/released" create-topic
    replicas_start released
    replicas_await_work released released

    say "--> Deploying, and migrating under the released replica"
    replicas_hand_over released current
    say "--> Rolling back, on the migrated database"
    replicas_hand_over current released
    say "--> Deploying again, behind offsets that the released replica committed"
    replicas_hand_over released current
    say "--> Raising the epoch, which the released replica must accept and verify"
    query "UPDATE control SET writers = '{current}'"
    query 'UPDATE control SET epoch = 1'
    replicas_start released
    replicas_await_work released,current current
    replicas_stop released
    replicas_await_work current current
    replicas_expect_none "these did not follow the epoch" 'SELECT * FROM esp_sequences WHERE sequence_epoch <> 1 LIMIT 10'

    query "UPDATE control SET writers = '{}'"
    replicas_await "every event to be applied and archived" "
        SELECT count(DISTINCT (consumer, account, number)) >= 2 * (SELECT sum(version) FROM accounts)
            AND (SELECT count(*) FROM esp_archive) >= (SELECT sum(version) FROM accounts)
            AND NOT EXISTS (SELECT FROM esp_outbox)
        FROM applied"
    replicas_stop current
    replicas_expect_none "these were not applied once and in order" 'SELECT * FROM misapplied LIMIT 10'
    say "Each of $(query 'SELECT sum(version) FROM accounts') events was applied once and in order"
}

# replicas_hand_over FROM TO
replicas_hand_over() {
    replicas_start "$2"
    replicas_await "both relays to hold shards" \
        'SELECT count(DISTINCT relay) = 2 FROM esp_shards WHERE expires_at > now()'
    replicas_await_work "$1,$2" "$1,$2"
    replicas_stop "$1"
    replicas_await_work "$2" "$2"
}

# replicas_await_work APPLIERS WRITERS: until each consumer has applied new events of every account,
# and each applier has applied events of each writer. Commas separate the names.
replicas_await_work() {
    query 'UPDATE accounts SET version_before = version'
    replicas_await "$1 to apply new events of $2" "
        SELECT count(DISTINCT (consumer, account)) = 2 * (SELECT count(*) FROM accounts)
            AND count(DISTINCT (consumer, applied_by, written_by))
                = 2 * cardinality('{$1}'::text[]) * cardinality('{$2}'::text[])
        FROM applied JOIN accounts ON id = account
        WHERE number > version_before AND applied_by = ANY ('{$1}') AND written_by = ANY ('{$2}')"
}

# replicas_start NAME
replicas_start() {
    "$replicas_folder/$1" "$1" &>>"$replicas_folder/$1.log" &
    replicas_pids[$1]=$!
}

# replicas_stop NAME
replicas_stop() {
    local pid=${replicas_pids[$1]} deadline=$((SECONDS + 120))
    kill -TERM "$pid" || replicas_fail "the $1 replica stopped by itself"
    while kill -0 "$pid" 2>/dev/null; do
        ((SECONDS < deadline)) || replicas_fail "the $1 replica did not stop on SIGTERM"
        sleep 0.1
    done
    unset "replicas_pids[$1]"
    wait "$pid" || replicas_fail "the $1 replica ended with status $? on SIGTERM"
}

# replicas_await WHAT QUERY: until it gives true. Meanwhile no replica may stop, or refuse an event.
replicas_await() {
    local name answer deadline=$((SECONDS + 180))
    while true; do
        answer=$(query "$2")
        for name in "${!replicas_pids[@]}"; do
            kill -0 "${replicas_pids[$name]}" 2>/dev/null || replicas_fail "the $name replica stopped by itself"
        done
        # Nothing is applied before the first replica has made esp's tables.
        [[ $(query 'SELECT EXISTS (SELECT FROM accounts WHERE version > 0)') == f ]] ||
            replicas_expect_none "there are dead letters" 'SELECT consumer, reason, detail FROM esp_dead_letters LIMIT 10'
        [[ $answer != t ]] || return 0
        ((SECONDS < deadline)) || replicas_fail "gave up waiting for $1"
        sleep 0.5
    done
}

# replicas_expect_none COMPLAINT QUERY
replicas_expect_none() {
    local rows
    rows=$(query "$2")
    [[ -z $rows ]] || replicas_fail "$1:"$'\n'"$rows"
}

replicas_fail() {
    tail -n 20 "$replicas_folder"/*.log >&2
    die "$1"
}
