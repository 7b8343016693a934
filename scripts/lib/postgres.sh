# shellcheck shell=bash
# PostgreSQL. Durability and lock settings stay at their defaults: tests and benchmarks should meet
# what a production server does. Its log is the logical one that change data capture reads.
# Needs packages.sh, ports.sh, process.sh and state.sh.

: "${state:?}"

postgres_start() {
    local port password home=$state/postgres as_owner=()
    port_pick port
    # Trusting loopback would make every user of the machine a superuser.
    password=$(openssl rand -hex 16)
    postgres_programs=$(packages_postgres_directory)
    postgres_url=postgres://esp:$password@127.0.0.1:$port/postgres

    mkdir "$home"
    echo "$password" >"$home/password"
    if ((EUID == 0)); then
        # The server refuses to run as root. Unlike runuser, setpriv does not stay as its parent,
        # so the pid that we record is the server's.
        chown -R postgres: "$home"
        as_owner=(setpriv --reuid postgres --regid postgres --init-groups)
    fi

    process_prepare postgres "${as_owner[@]}" "$postgres_programs/initdb" --pgdata "$home/data" \
        --username esp --pwfile "$home/password" --auth scram-sha-256 \
        --encoding UTF8 --locale C.UTF-8 --no-sync
    # SIGTERM would wait for clients to leave, and SIGINT checkpoint data that is about to go.
    process_start postgres QUIT "${as_owner[@]}" "$postgres_programs/postgres" -D "$home/data" \
        -c listen_addresses=127.0.0.1 -c port="$port" -c unix_socket_directories= \
        -c max_connections=300 -c wal_level=logical

    state_export env DATABASE_URL "$postgres_url"
    state_export test-env ESP_TEST_POSTGRES_PROGRAMS "$postgres_programs"
}

postgres_answers() {
    postgres_answers_at "$postgres_url"
}

# postgres_answers_at URL
postgres_answers_at() {
    PGCONNECT_TIMEOUT=5 "$postgres_programs/psql" --no-psqlrc --no-password \
        --command 'SELECT 1' "$1"
}
