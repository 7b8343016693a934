# shellcheck shell=bash
# Free TCP ports. Needs report.sh.

ports_taken=" "

# port_pick VARIABLE
#
# Ports come from below the ephemeral range, where no outgoing connection can take one before its
# server binds it, and at random, so that checkouts starting together are unlikely to collide.
port_pick() {
    local lowest=10000 ephemeral candidate
    ephemeral=$(cut -f 1 /proc/sys/net/ipv4/ip_local_port_range)
    # On a machine tuned to make nearly every port ephemeral, there is no such refuge.
    ((ephemeral >= lowest + 1000)) || ephemeral=32768

    for candidate in $(shuf -i "$lowest-$((ephemeral - 1))" -n 100); do
        if [[ $ports_taken != *" $candidate "* ]] && ! port_in_use "$candidate"; then
            ports_taken+="$candidate "
            printf -v "$1" %d "$candidate"
            return
        fi
    done
    die "found no free port from $lowest to $ephemeral"
}

port_in_use() {
    grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$1") " /proc/net/tcp /proc/net/tcp6
}
