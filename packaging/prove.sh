#!/usr/bin/env bash
# Installs msprof-analyze in each way that users do, in an empty folder, and runs the advisor.
#
#   prove.sh [--quick] [wheel] [package] [git] [static] [aarch64]
#
# Run release.sh first. --quick builds without optimising, and reuses what the tests compiled.
set -euo pipefail
cd "$(dirname "$0")/.."

checkout=$PWD dist=$PWD/target/dist host=$(uname -m) install_flags=()
if [[ ${1-} == --quick ]]; then
    install_flags=(--debug --target-dir "$checkout/target")
    shift
fi
(($#)) || set -- wheel package git static aarch64
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The demo's dataloader costs 45.5 ms per step by construction.
advise() {
    "$@" demo demo >/dev/null
    "$@" advisor all -d demo/slow -o reports -l en >advice.txt
    grep -q 'saves 45.5 ms per step' advice.txt
    compgen -G 'reports/mstt_advisor_*.html' >/dev/null
}

unpack() {
    mkdir "$1"
    tar --extract --file "$dist"/msprof-analyze-*-"$1"-linux.tar.gz --directory "$1" --strip-components=1
}

prove_wheel() {
    python3 -m venv environment
    environment/bin/pip install --quiet --disable-pip-version-check --no-index --find-links "$dist" msprof-analyze-rs
    advise environment/bin/msprof-analyze
    test -s environment/share/man/man1/msprof-analyze-advisor-all.1
    grep -q 'inferno.*CDDL' environment/lib/python*/site-packages/msprof_analyze_rs-*/licenses/generated/NOTICES.txt
}

prove_package() {
    (cd "$checkout" && cargo package --quiet --locked --allow-dirty --no-verify --target-dir "$work/packed")
    tar --extract --file "$work"/packed/package/msprof-analyze-*.crate
    cargo install --quiet --locked --path msprof-analyze-*/ --root installed "${install_flags[@]}"
    advise installed/bin/msprof-analyze
}

prove_git() {
    cargo install --quiet --locked --git "file://$checkout" --root installed "${install_flags[@]}"
    advise installed/bin/msprof-analyze
}

# The root holds the binary and nothing else: no libraries, no /proc, no /tmp.
prove_static() {
    unpack "$host"
    cp "$host/bin/msprof-analyze" .
    rm -r "${host:?}"
    local as_root=(unshare --map-root-user)
    ((EUID != 0)) || as_root=()
    advise "${as_root[@]}" chroot . /msprof-analyze
}

# Beside the demo, every real profile of the reference folder must give the same JSON.
prove_aarch64() {
    unpack x86_64 && unpack aarch64
    local reference=${MSPROF_ANALYZE_REFERENCE:-$checkout/../shared} profile compared=0
    local x86_64=(x86_64/bin/msprof-analyze) aarch64=(qemu-aarch64 aarch64/bin/msprof-analyze)
    [[ $host == x86_64 ]] || x86_64=(qemu-x86_64 "${x86_64[@]}") aarch64=("${aarch64[1]}")
    advise "${aarch64[@]}"
    for profile in demo/* "$reference"/data/pytorch/*/*/ "$reference"/data/wild/*/; do
        "${x86_64[@]}" advisor all -d "$profile" -o reports --json >expected.json 2>/dev/null || continue
        "${aarch64[@]}" advisor all -d "$profile" -o reports --json 2>/dev/null | cmp - expected.json
        compared=$((compared + 1))
    done
    echo "the JSON of $compared profiles is the same"
    ((compared >= 2))
}

for way in "$@"; do
    mkdir "$work/$way"
    (cd "$work/$way"; "prove_$way")
    echo "proved: $way"
done
