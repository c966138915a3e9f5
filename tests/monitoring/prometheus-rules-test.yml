rule_files: [../../deploy/prometheus-rules.yml]
evaluation_interval: 10s
tests:
  - interval: 1m
    input_series:
      - {series: 'stream_tta_worker_ready{job="yard", instance="w"}', values: "1 1 0x7 stale"}
      - {series: 'stream_tta_evaluator_ready{job="yard", instance="e"}', values: "1x10 stale"}
      - {series: 'stream_tta_evaluator_alert{job="yard", kind="error", sensor="gate"}', values: "_ 1 stale"}
      - {series: 'stream_tta_evaluator_alert{job="yard", kind="degraded", sensor="gate"}', values: "_ 1 stale"}
      - {series: 'stream_tta_evaluator_alert{job="yard", kind="silent", sensor="dock"}', values: "_ 1 stale"}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30s, exp_samples: []}
      - expr: count by (alertname, sensor) (ALERTS{alertstate="firing"})
        eval_time: 90s
        exp_samples:
          - {labels: '{alertname="StreamTtaErrorOverLimit", sensor="gate"}', value: 1}
          - {labels: '{alertname="StreamTtaCameraDegraded", sensor="gate"}', value: 1}
          - {labels: '{alertname="StreamTtaCameraLost", sensor="dock"}', value: 1}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="StreamTtaNotReady"}', value: 1}]
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 13m
        exp_samples:
          - {labels: '{alertname="StreamTtaWorkerStopped"}', value: 1}
          - {labels: '{alertname="StreamTtaEvaluatorStopped"}', value: 1}
