# shellcheck shell=bash
# PgBouncer in transaction mode, in front of every database of the server that postgres_start began.
# Needs packages.sh, ports.sh, postgres.sh, process.sh and state.sh.

: "${state:?}"

pgbouncer_start() {
    local port home=$state/pgbouncer as_owner=()
    [[ ${postgres_url:?} =~ ^postgres://([^:]+):([^@]+)@127\.0\.0\.1:([0-9]+)/ ]]
    local user=${BASH_REMATCH[1]} password=${BASH_REMATCH[2]} server_port=${BASH_REMATCH[3]}
    port_pick port
    pgbouncer_url=postgres://$user:$password@127.0.0.1:$port/postgres

    mkdir "$home"
    echo "\"$user\" \"$password\"" >"$home/users"
    cat >"$home/pgbouncer.ini" <<INI
[databases]
* = host=127.0.0.1 port=$server_port

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $home/users
pool_mode = transaction
; Fewer than a client's pool, and taken in turn, so that anything left in a session is missed.
default_pool_size = 3
server_round_robin = 1
; sqlx sends this when it connects.
ignore_startup_parameters = extra_float_digits
; PostgreSQL may still be starting.
server_login_retry = 1
INI
    if ((EUID == 0)); then
        # Like the server, it refuses to run as root.
        chown -R postgres: "$home"
        as_owner=(setpriv --reuid postgres --regid postgres --init-groups)
    fi
    # Depending on the version, SIGTERM waits for clients to leave.
    process_start pgbouncer KILL "${as_owner[@]}" "$(packages_pgbouncer)" "$home/pgbouncer.ini"

    state_export test-env ESP_TEST_PGBOUNCER_URL "$pgbouncer_url"
}

pgbouncer_answers() {
    postgres_answers_at "$pgbouncer_url"
}
