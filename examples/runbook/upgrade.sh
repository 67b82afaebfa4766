#!/bin/sh
# Upgrades Istio unattended, up to but not including finalize. Running it again resumes.
#
#   upgrade.sh VERSION OVERLAY CANARY_NAMESPACE [flags for canary and promote]
#
# KUBECONFIG picks the cluster. Each step's JSON and a record for the change ticket go to $REPORTS.
set -u
[ $# -ge 3 ] || { echo "usage: $0 VERSION OVERLAY CANARY_NAMESPACE [flags]" >&2; exit 1; }
version=$1 overlay=$2 namespace=$3
shift 3
reports=${REPORTS:-reports}
mkdir -p "$reports" || exit 1
trap 'kubectl meshupgrade status -o markdown >"$reports/record.md"' EXIT

step() {
  report=$reports/$1.json
  kubectl meshupgrade "$@" -o json >"$report"
  code=$?
  case $code in
    0) return ;;
    3) echo "$1 was blocked before it moved anything: see $report" ;;
    4) echo "A gate of $1 failed, and --on-failure was carried out: see $report" ;;
    5) echo "$1 needs a person: see $report" ;;
    130) echo "$1 was interrupted: run this script again" ;;
    *) echo "$1 failed: see the error above" ;;
  esac >&2
  exit "$code"
}

# Both commands precheck and preview by themselves, and stop before anything moves.
step canary --to "$version" -f "$overlay" --namespaces "$namespace" --yes "$@"
step promote --yes "$@"
echo "Neither step was stopped. For where the upgrade stands, and the next command, see $reports/record.md"
