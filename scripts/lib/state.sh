# shellcheck shell=bash
# The directory that holds one user's servers for one checkout. Needs report.sh.

# state_locate CHECKOUT: sets $state.
state_locate() {
    local digest
    digest=$(sha256sum <<<"$1")
    # Not $TMPDIR: it differs between shells, and the postgres user may be unable to reach it.
    state=/tmp/esp-$EUID-${digest:0:12}

    # The name is predictable, and what is inside gets evaluated and signalled.
    if [[ -L $state || (-e $state && ! -O $state) ]]; then
        die "$state is not a directory of yours; have it removed"
    fi
}

# state_lock CHECKOUT: waits for any other `up` or `down`, and holds them off until this shell ends.
state_lock() {
    local lock
    # The lock must outlive the state directory, so it is taken on the checkout.
    exec {lock}<"$1"
    flock --nonblock "$lock" && return
    say "Waiting for another scripts/services in this checkout"
    flock "$lock"
}

state_create() {
    umask 077
    mkdir "$state"
    # Root runs PostgreSQL as the postgres user, who must pass through but need not read.
    ((EUID != 0)) || chmod 711 "$state"
}

state_remove() {
    rm -rf "$state"
}

# state_export FILE NAME VALUE: records a variable for `services env` to print.
state_export() {
    printf 'export %s=%q\n' "$2" "$3" >>"$state/$1"
}

# state_value FILE NAME: prints what state_export recorded, perhaps in another shell.
state_value() (
    eval "$(<"$state/$1")"
    echo "${!2}"
)
