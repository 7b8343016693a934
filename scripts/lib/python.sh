# shellcheck shell=bash
# Virtual environments, in a cache that all checkouts share. Needs report.sh.

python_cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/esp/python")

# python_environment REQUIREMENTS: prints the directory of a venv with exactly those packages, and
# makes it if need be. Its name holds a digest of them and of the interpreter that it links to.
python_environment() (
    local requirements=$1 digest venv lock
    digest=$({ python3 -c 'import sys; print(sys.base_prefix, sys.version)' && cat "$requirements"; } | sha256sum)
    venv=$python_cache/${digest:0:12}

    # A venv cannot be renamed, so a mark tells a finished one from an interrupted one.
    mkdir -p "$python_cache"
    exec {lock}<"$python_cache"
    flock "$lock"
    if [[ ! -e $venv/ready ]]; then
        say "Installing $requirements into $python_cache (first run only)"
        {
            python3 -m venv --clear "$venv" &&
                "$venv/bin/python" -m pip install --no-deps --only-binary :all: --requirement "$requirements" &&
                "$venv/bin/python" -m pip check
        } &>"$venv.log" || die_with_log "$venv.log" "pip could not install $requirements"
        mv "$venv.log" "$venv/ready"
    fi
    echo "$venv"
)
