#!/bin/sh
# Builds this platform's release archive into dist/, and installs it with krew. Needs go, goreleaser and krew.
set -eu
cd "$(dirname "$0")/.."
dist=${DIST:-dist}

# GoReleaser has no switch to release one platform, so it gets a copy of the config that names only this one.
config=$(mktemp)
trap 'rm -f "$config"' EXIT
sed -e "s/^    goos: \[.*/    goos: [$(go env GOOS)]/" -e "s/^    goarch: \[.*/    goarch: [$(go env GOARCH)]/" .goreleaser.yaml >"$config"
printf 'dist: "%s"\n' "$dist" >>"$config"
goreleaser release --snapshot --clean --config "$config"

# krew does not install over an earlier copy.
if kubectl krew list 2>/dev/null | grep -qw meshupgrade; then
  kubectl krew uninstall meshupgrade
fi
kubectl krew install --manifest "$dist/krew/meshupgrade.yaml" --archive "$(ls "$dist"/kubectl-meshupgrade_v*)"
