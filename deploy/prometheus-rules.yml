# For Prometheus's rule_files. Start each worker and evaluator with --metrics-port, and scrape it.
groups:
  - name: stream-tta
    rules:
      # The evaluator has already waited, and decides when each is over.
      - alert: StreamTtaErrorOverLimit
        expr: max by (job, sensor) (stream_tta_evaluator_alert{kind="error"})
        labels: {severity: warning}
        annotations: {summary: "Too many answers for {{ $labels.sensor }} are wrong."}
      - alert: StreamTtaCameraDegraded
        expr: max by (job, sensor) (stream_tta_evaluator_alert{kind="degraded"})
        labels: {severity: warning}
        annotations: {summary: "The frames of {{ $labels.sensor }} look degraded."}
      - alert: StreamTtaCameraLost
        expr: max by (job, sensor, kind) (stream_tta_evaluator_alert{kind=~"silent|unreadable"})
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.sensor }} is {{ $labels.kind }}."}

      # These hold when no evaluator is left to say so. With several pipelines, add a matcher for
      # each one's job to the absent() terms.
      - alert: StreamTtaWorkerStopped
        expr: absent(stream_tta_worker_ready) or max by (job) (stream_tta_evaluator_alert{kind="worker_stopped"})
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "Frames are not being answered."}
      - alert: StreamTtaEvaluatorStopped
        expr: absent(stream_tta_evaluator_ready)
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "Nothing is being counted, and no camera can raise an alert."}
      - alert: StreamTtaNotReady
        expr: stream_tta_worker_ready == 0 or stream_tta_evaluator_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot work. Its /readyz says why."}
