# shellcheck shell=bash
# The Rust toolchain. Needs report.sh.

rust_require_cargo() {
    # Only login shells get rustup's directory from the profile.
    command -v cargo >/dev/null || PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    command -v cargo >/dev/null || die "cargo is not on the PATH; install Rust with rustup"
}

# rust_install_component COMPONENT CARGO_SUBCOMMAND
rust_install_component() {
    cargo "$2" --version &>/dev/null || rustup component add "$1" ||
        die "cannot add $1 with rustup; install it the way you installed Rust"
}

# rust_tool CRATE VERSION: prints the path of its program, in a cache that all checkouts share, and
# installs it if need be.
rust_tool() (
    local tools root lock
    tools=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/esp/cargo-tools")
    root=$tools/$1-$2
    mkdir -p "$tools"
    exec {lock}<"$tools"
    flock "$lock"
    if [[ ! -x $root/bin/$1 ]]; then
        say "Installing $1 $2 into $tools (first run only)"
        # Optimising it would take longer than it will ever run.
        CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_DEBUG=false CARGO_PROFILE_RELEASE_LTO=false \
            cargo install "$1" --version "$2" --locked --root "$root" &>"$root.log" ||
            die_with_log "$root.log" "cargo could not install $1"
    fi
    echo "$root/bin/$1"
)
