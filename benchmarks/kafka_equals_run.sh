#!/usr/bin/env bash
# Replays through Kafka and Redis, kills the worker half-way, and compares with a finished `run`.
#
#   benchmarks/kafka_equals_run.sh RUN_DIR BUNDLE [flags of produce]
#
# The flags must be those of that run. It needs `make services`, and stream-tta on the path.
set -euo pipefail
run_dir=$1 bundle=$2
shift 2
export STREAM_TTA_NAME="equals-run-$$"
trap 'kill $(jobs -p)' EXIT

frames() { python -c 'import json, sys; print(json.load(sys.stdin)["frames"])'; }
wait_for() {
    until [ "$(stream-tta status --json | frames)" -ge "$1" ]; do
        kill -0 "$worker" "$evaluator"
        sleep $((1 + total / 4000))
    done
}

total=$(frames <"$run_dir/results.json")
mode=$(python -c 'import json, sys; print(json.load(sys.stdin)["manifest"]["mode"])' <"$run_dir/results.json")
stream-tta produce "$@"
stream-tta evaluate &
evaluator=$!
stream-tta worker --bundle "$bundle" --mode "$mode" &
worker=$!
wait_for $((total / 3))
kill -9 $worker
echo "Killed the worker with $(stream-tta status --json | frames) of $total frames scored."
stream-tta worker --bundle "$bundle" --mode "$mode" &
worker=$!
wait_for "$total"

python - "$run_dir" <<'END'
import csv, json, subprocess, sys

def output(*words):
    return subprocess.check_output(["stream-tta", *words], text=True)

def answers(rows):
    return sorted([str(row[k]) for k in ("id", "label", "confidence", "frozen_label")] for row in rows)

ours, theirs = json.loads(output("status", "--json")), json.load(open(f"{sys.argv[1]}/results.json"))
same_errors = all(ours[key] == theirs[key] for key in ("frames", "error", "frozen_error", "domains"))
same_answers = answers(map(json.loads, output("tail", "predictions").splitlines())) == answers(
    csv.DictReader(open(f"{sys.argv[1]}/predictions.csv"))
)
print(f"Error {ours['error']:.3f}%. Same errors: {same_errors}. Same predictions: {same_answers}.")
sys.exit(not (same_errors and same_answers))
END
