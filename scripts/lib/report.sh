# shellcheck shell=bash
# Messages for people. They go to stderr because stdout is for `eval`.

say() {
    printf '%s\n' "$*" >&2
}

die() {
    say "error: $*"
    exit 1
}

# die_with_log LOG MESSAGE
die_with_log() {
    say "--- end of $1"
    tail -n 40 "$1" >&2 || true
    say "---"
    die "$2"
}
