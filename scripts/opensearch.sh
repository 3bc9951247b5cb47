#!/bin/sh
# Installs conda-forge's OpenSearch in .bench/opensearch, for the search tests and benchmark. It runs on the system's Java.
set -eu
folder="$(dirname "$0")/../.bench/opensearch"
[ ! -d "$folder/libexec/opensearch" ] || exit 0

# By its address, which leaves out its dependency on conda-forge's own Java.
if command -v micromamba >/dev/null &&
    address=$(micromamba search -c conda-forge opensearch=2.19.1 | grep -o 'https://[^ ]*\.conda'); then
    mkdir -p "$(dirname "$folder")"
    micromamba create --yes --quiet --prefix "$(cd "$(dirname "$folder")" && pwd)/opensearch" "$address"
else
    echo "OpenSearch needs micromamba to be installed. Its tests are skipped (under CI=true, they fail)." >&2
fi
