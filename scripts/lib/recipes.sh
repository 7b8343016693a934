# shellcheck shell=bash
# The recipes for Spark and Flink, whose only copy is in docs/guides/analytics.md. Needs report.sh.

recipes_page=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../../docs/guides/analytics.md")

# recipes_print LANGUAGE: prints the page's one block of code in that language.
recipes_print() {
    local fence='```'
    [[ $(grep -cx "$fence$1" "$recipes_page") == 1 ]] || die "$recipes_page must have one block of $1"
    sed -n "/^$fence$1\$/,/^$fence\$/{//!p}" "$recipes_page"
}
