# shellcheck shell=bash
# Detached server processes. The one called NAME has $state/NAME.pid and $state/NAME.log.
# Needs report.sh and state.sh.

: "${state:?}"

# process_identity PID: prints what tells this process from any other that gets its pid, and fails
# if it has ended.
process_identity() {
    local stat fields
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return 1
    # The command name comes first and may hold spaces. After it, 0 is the state, 19 the start time.
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] && echo "$(</proc/sys/kernel/random/boot_id)/${fields[19]}"
}

# process_start NAME STOP_SIGNAL COMMAND...
process_start() {
    local name=$1 stop_signal=$2
    shift 2
    (
        # An inherited descriptor would hold our lock, or a caller's pipe, for the server's life.
        for descriptor in "/proc/$BASHPID/fd/"*; do
            descriptor=${descriptor##*/}
            ((descriptor <= 2)) || exec {descriptor}>&-
        done
        cd "$state" && exec setsid "$@"
    ) </dev/null &>>"$state/$name.log" &
    echo "$! $stop_signal $(process_identity $!)" >"$state/$name.pid"
    disown
}

# process_pid NAME: prints the recorded pid, and fails unless it is still the process we started.
process_pid() {
    local pid identity
    [[ -f $state/$1.pid ]] && read -r pid _ identity <"$state/$1.pid" &&
        [[ -n $identity && $(process_identity "$pid") == "$identity" ]] && echo "$pid"
}

process_was_started() {
    [[ -e $state/$1.pid ]]
}

process_is_running() {
    process_pid "$1" >/dev/null
}

# process_prepare NAME COMMAND...: runs a step that must succeed before the server can start.
process_prepare() {
    local name=$1
    shift
    (cd "$state" && "$@") </dev/null &>>"$state/$name.log" ||
        die_with_log "$state/$name.log" "could not prepare $name"
}

# process_await NAME PROBE...: repeats the probe until it succeeds.
process_await() {
    local name=$1 patience=120 started=$SECONDS
    shift
    until "$@" </dev/null &>/dev/null; do
        process_is_running "$name" || die_with_log "$state/$name.log" "$name exited while starting"
        ((SECONDS - started < patience)) ||
            die_with_log "$state/$name.log" "$name did not answer in $patience seconds"
        sleep 0.2
    done
}

# process_signal NAME SIGNAL: does nothing if the process has ended.
process_signal() {
    local pid
    pid=$(process_pid "$1") || return 0
    kill -s "$2" "$pid" 2>/dev/null || true
}

# process_await_exit NAME SECONDS
process_await_exit() {
    local deadline=$((SECONDS + $2))
    while process_is_running "$1"; do
        ((SECONDS < deadline)) || return 1
        sleep 0.1
    done
}

process_stop_all() {
    local file name names=() stop_signal
    for file in "$state"/*.pid; do
        [[ -s $file ]] || continue
        name=$(basename "$file" .pid)
        names+=("$name")
        read -r _ stop_signal _ <"$file"
        process_signal "$name" "$stop_signal"
    done
    for name in "${names[@]}"; do
        process_await_exit "$name" 10 && continue
        process_signal "$name" KILL
        process_await_exit "$name" 10 || die "$name survived SIGKILL; see $state/$name.pid"
    done
}
