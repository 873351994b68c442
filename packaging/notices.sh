#!/usr/bin/env bash
# Prints the licences of everything that a release binary holds.
set -euo pipefail
cd "$(dirname "$0")/.."

section() { printf '\n%s\n%s\n\n' "================================================================" "$1"; }

echo "msprof-analyze is under the Apache License 2.0. Its binaries also hold the software below."
echo "Each crate is unmodified, and its source is published under its name and version."

section "The Rust standard library (MIT OR Apache-2.0), https://github.com/rust-lang/rust"
section "SQLite (public domain), https://sqlite.org"
section "The GNU C Library (LGPL-2.1-or-later), https://sourceware.org/glibc/"
echo "It is linked statically. To link another version, build msprof-analyze from its source."
for file in /usr/share/doc/libc6/copyright /usr/share/common-licenses/LGPL-2.1 /usr/share/licenses/glibc/*; do
    [[ -f $file ]] && cat "$file" && found=yes
done
[[ ${found-} ]] || { echo "error: no copy of glibc's licence on this machine" >&2; exit 1; }

cargo fetch --locked --quiet
cargo tree --locked --edges normal,no-proc-macro --prefix none --no-dedupe --format '{p}|{l}|{r}' \
    --target x86_64-unknown-linux-gnu --target aarch64-unknown-linux-gnu |
    grep -v -e '^msprof-analyze ' -e '^$' | sort -u |
    while IFS='|' read -r package licence repository; do
        section "$package ($licence), $repository"
        sources=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"${package/ v/-}")
        # Deep enough for the C libraries that some crates carry.
        find "${sources[0]}" -maxdepth 4 -type f \( -iname 'LICEN[CS]E*' -o -iname 'NOTICE*' \) -print0 |
            sort -z | xargs -0 -r awk 'FNR == 1 && NR > 1 { print "\n--------\n" } 1'
    done
