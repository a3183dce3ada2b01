# Reads .ci/release, which has a version and a commit on each line. Source this file after interop/lib.sh.
# shellcheck shell=bash

# each_release COMMAND: runs `COMMAND VERSION DIR` for every release, unpacked in DIR. A release
# whose source is the same as the work tree's is left out, since the other checks cover it.
each_release() {
    local version commit
    while read -r -u 3 version commit; do
        git -C "$ROOT" cat-file -e "$commit^{commit}" 2>/dev/null ||
            die "this clone lacks release $version ($commit): run 'git fetch --unshallow'"
        if git -C "$ROOT" diff --quiet "$commit" -- src crates examples Cargo.toml Cargo.lock; then
            say "release $version has the same source as the work tree"
            continue
        fi
        mkdir "$SCRATCH/release-$version"
        # With their old times, Cargo could take these files for another release's.
        git -C "$ROOT" archive "$commit" | tar -x -m -C "$SCRATCH/release-$version"
        "$1" "$version" "$SCRATCH/release-$version"
    done 3<"$ROOT/.ci/release"
}
