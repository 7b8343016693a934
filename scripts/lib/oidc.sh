# shellcheck shell=bash
# An OpenID Connect provider, for the tests' agents and people. Needs node.sh, ports.sh, process.sh and state.sh.

: "${state:?}"

oidc_project=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../tests/peers/node")

oidc_start() {
    local port installed
    installed=$(node_project "$oidc_project")
    port_pick port
    oidc_issuer=http://127.0.0.1:$port
    process_start oidc TERM node "$installed/oidc.mjs" "$port"
    state_export test-env ESP_TEST_ISSUER "$oidc_issuer"
}

oidc_answers() {
    curl --fail --silent --noproxy '*' --max-time 5 "$oidc_issuer/.well-known/openid-configuration"
}
