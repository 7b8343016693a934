# shellcheck shell=bash
# Builds Maven projects into a cache that all checkouts share. Needs report.sh.
# A PROJECT is the path of its directory, absolute or from scripts/maven.

maven_cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/esp")
maven_projects=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../maven")

maven_sources() (
    cd "$maven_projects" && realpath "$1"
)

# maven_output PROJECT: prints the directory of its jars. The name holds a digest of the sources,
# so a change builds anew and leaves alone the jars that another checkout is running.
maven_output() {
    local digest
    digest=$(
        cd "$(maven_sources "$1")" &&
            find . -path ./target -prune -o -type f -exec sha256sum {} + | LC_ALL=C sort | sha256sum
    )
    echo "$maven_cache/${1##*/}-${digest:0:12}"
}

# maven_build PROJECT: fills maven_output with what `mvn package` leaves in target/jars.
maven_build() (
    local project=$1 work=$maven_cache/${1##*/}.partial output lock
    output=$(maven_output "$project")
    [[ ! -d $output ]] || return 0

    # Maven's local repository is not safe for two builds at once.
    mkdir -p "$maven_cache"
    exec {lock}<"$maven_cache"
    flock "$lock"
    [[ ! -d $output ]] || return 0

    say "Building $project into $maven_cache (first run only)"
    rm -rf "$work"
    cp -R --no-preserve=mode "$(maven_sources "$project")" "$work"
    # Jars from a build by hand must not pass for this one's.
    rm -rf "$work/target"
    (cd "$work" && mvn --batch-mode --no-transfer-progress --strict-checksums package) &>"$work/log" ||
        die_with_log "$work/log" "Maven could not build $project"

    # A rename, so that an interrupted build is never taken for a finished one.
    mv "$work/target/jars" "$output"
    rm -rf "$work"
)
