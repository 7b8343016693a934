# shellcheck shell=bash
# The servers that the environment names, or else those of scripts/services. Needs report.sh.

environment_started_servers=false
environment_schemas=()

# Sets ESP_KAFKA_BROKERS, ESP_REGISTRY_URL and DATABASE_URL, unless the first two are set.
environment_find() {
    local exports name
    if [[ -z ${ESP_KAFKA_BROKERS-}${ESP_REGISTRY_URL-} ]]; then
        scripts/services status >/dev/null || environment_started_servers=true
        scripts/services up
        exports=$(scripts/services env)
        eval "$exports"
    fi
    for name in ESP_KAFKA_BROKERS ESP_REGISTRY_URL DATABASE_URL; do
        [[ -n ${!name-} ]] || die "$name is not set: set all three variables, or none"
    done
    command -v psql >/dev/null || die "psql is not on the PATH"
    query 'SELECT 1' >/dev/null || die "cannot connect to DATABASE_URL"
}

# query SQL
query() {
    psql --no-psqlrc --quiet --tuples-only --no-align --command "$1" "$DATABASE_URL"
}

# environment_create_schema NAME: environment_release drops it.
environment_create_schema() {
    query "CREATE SCHEMA $1"
    environment_schemas+=("$1")
}

# environment_enter_schema NAME: makes it the current schema of DATABASE_URL.
environment_enter_schema() {
    local joint='?'
    [[ $DATABASE_URL != *\?* ]] || joint='&'
    export DATABASE_URL=$DATABASE_URL${joint}options=-csearch_path%3D$1
}

# Drops the schemas, and stops the servers if environment_find started them.
environment_release() {
    local schema
    for schema in "${environment_schemas[@]}"; do
        query "SET client_min_messages = warning; DROP SCHEMA $schema CASCADE" || true
    done
    if $environment_started_servers; then
        scripts/services down || true
    fi
}
