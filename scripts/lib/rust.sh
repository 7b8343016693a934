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
