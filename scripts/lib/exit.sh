# shellcheck shell=bash
# Cleaning up, however a script ends.

# exit_through FUNCTION: calls it with the exit status when the script ends or is signalled.
exit_through() {
    exit_clean_up=$1
    trap exit_now EXIT
    trap 'exit 129' HUP
    trap 'exit 130' INT
    trap 'exit 131' QUIT
    trap 'exit 143' TERM
}

exit_now() {
    local status=$?
    # A second Ctrl-C, or a reader that has gone, must not leave servers behind.
    trap '' HUP INT QUIT TERM PIPE
    "$exit_clean_up" "$status"
    exit "$status"
}
