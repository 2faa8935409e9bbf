# For `promtool test rules`. One sample a minute; each case lists exactly the alerts that fire.
rule_files: [../../docker/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a healthy cluster with a long queue behind a running turn is quiet
    interval: 1m
    input_series:
      - {series: 'midflight_workers{status="ready"}', values: 2x40}
      - {series: 'midflight_workers{status="deaf"}', values: 0x10 1 0x28}
      - {series: midflight_oldest_queued_turn_seconds, values: 0+60x40}
      - {series: midflight_oldest_running_turn_seconds, values: 0+60x40}
      - {series: midflight_oldest_due_turn_seconds, values: 0x10 600 0x28}
      - {series: midflight_drifting_sessions, values: 1x20 0 1x18}
      - {series: 'midflight_oldest_pending_delivery_seconds{webhook="bot"}', values: 0+60x5 0x34}
    promql_expr_test:
      - expr: &ever_fired count by (alertname) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 40m
        exp_samples: []

  - name: stuck turns, drift and a deaf worker each fire once, however many nodes report them
    interval: 1m
    input_series:
      - {series: 'midflight_workers{instance="a", status="ready"}', values: 1x40}
      - {series: 'midflight_workers{instance="a", status="deaf"}', values: 1x40}
      - {series: 'midflight_workers{instance="b", status="deaf"}', values: 1x40}
      - {series: 'midflight_oldest_due_turn_seconds{instance="a"}', values: 0+60x40}
      - {series: 'midflight_oldest_due_turn_seconds{instance="b"}', values: 0+60x40}
      - {series: 'midflight_oldest_running_turn_seconds{instance="a"}', values: 3000+60x40}
      - {series: 'midflight_drifting_sessions{instance="a"}', values: 3x40}
    promql_expr_test:
      - expr: *ever_fired
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MidflightWorkerDeaf"}', value: 1}
      - expr: *ever_fired
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="MidflightWorkerDeaf"}', value: 1}
          - {labels: '{alertname="MidflightTurnNotDispatched"}', value: 1}
          - {labels: '{alertname="MidflightTurnStuck"}', value: 1}
          - {labels: '{alertname="MidflightDrift"}', value: 1}

  - name: a failing webhook is named, and a healthy one is not
    interval: 1m
    input_series:
      - {series: 'midflight_workers{status="ready"}', values: 1x10}
      - {series: 'midflight_oldest_pending_delivery_seconds{webhook="bot"}', values: 0+60x10}
      - {series: 'midflight_oldest_pending_delivery_seconds{webhook="log"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, webhook) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MidflightWebhookFailing", webhook="bot"}', value: 1}

  - name: losing the workers and then the metrics is noticed
    interval: 1m
    input_series:
      - {series: 'midflight_workers{status="ready"}', values: 1 0x5 stale}
    promql_expr_test:
      - expr: *ever_fired
        eval_time: 5m
        exp_samples:
          - {labels: '{alertname="MidflightNoReadyWorker"}', value: 1}
      - expr: *ever_fired
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="MidflightNoReadyWorker"}', value: 1}
          - {labels: '{alertname="MidflightMetricsMissing"}', value: 1}
