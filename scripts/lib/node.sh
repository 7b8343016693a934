# shellcheck shell=bash
# npm projects, in a cache that all checkouts share. Needs report.sh.

node_cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/esp/node")

# node_project FOLDER: prints the directory of a copy of its programs with their packages, and makes
# it if need be. With a digest in its name, a change installs anew and leaves alone what another checkout runs.
node_project() (
    local files=("$1"/{package.json,package-lock.json,*.mjs}) work=$node_cache/partial digest installed lock
    command -v npm >/dev/null || die "this needs Node.js 20 or later, with npm"
    digest=$(cat "${files[@]}" | sha256sum)
    installed=$node_cache/${digest:0:12}

    mkdir -p "$node_cache"
    exec {lock}<"$node_cache"
    flock "$lock"
    if [[ ! -d $installed ]]; then
        say "Installing $1 into $node_cache (first run only)"
        rm -rf "$work"
        mkdir "$work"
        cp "${files[@]}" "$work"
        (cd "$work" && npm ci --ignore-scripts --no-audit --no-fund) &>"$work/log" ||
            die_with_log "$work/log" "npm could not install $1"
        # A rename, so that an interrupted installation is never taken for a finished one.
        mv "$work" "$installed"
    fi
    echo "$installed"
)
