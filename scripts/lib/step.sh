# shellcheck shell=bash
# Long commands that a signal to the script ends at once, with their children.

step_pid=

# step COMMAND...
#
# In the background, because Bash holds a trap back until a foreground command ends; in a process
# group of its own, so that step_stop reaches its children as well.
step() {
    local status=0
    set -m
    "$@" </dev/null &
    step_pid=$!
    set +m
    wait "$step_pid" || status=$?
    step_pid=
    return "$status"
}

# Ends the step that a signal interrupted, if there is one.
step_stop() {
    [[ -n $step_pid ]] || return 0
    kill -TERM -- "-$step_pid" 2>/dev/null || true
    wait "$step_pid" 2>/dev/null || true
}
