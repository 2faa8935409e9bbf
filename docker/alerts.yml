# Prometheus alert rules. Every API node reports the whole cluster, so `max` drops the repeats.
groups:
  - name: midflight
    rules:
      - alert: MidflightTurnNotDispatched
        expr: max by (job) (midflight_oldest_due_turn_seconds) > 300
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A turn has waited over 5 minutes, with none ahead of it.
          remedy: Every worker is full or lacks its provider. Run `midflight doctor`.

      - alert: MidflightTurnStuck
        expr: max by (job) (midflight_oldest_running_turn_seconds) > 3600
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A turn has run for over an hour.
          remedy: Look at the running sessions, and interrupt any that makes no progress.

      - alert: MidflightDrift
        expr: max by (job) (midflight_drifting_sessions) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: For 30 minutes, some live process has been behind its config.
          remedy: List /v1/sessions?drift=true. A long turn or background work holds a change back.

      - alert: MidflightWorkerDeaf
        expr: max by (job) (midflight_workers{status="deaf"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A worker holds its lease but hears nothing from Redis.
          remedy: Check Redis and the worker's route to it. Meanwhile work moves by the sweep.

      - alert: MidflightNoReadyWorker
        expr: max by (job) (midflight_workers{status="ready"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No worker is ready.
          remedy: Start a worker, or read the logs of those that stopped.

      - alert: MidflightWebhookFailing
        expr: max by (job, webhook) (midflight_oldest_pending_delivery_seconds) > 300
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Webhook {{ $labels.webhook }} has a delivery that has waited over 5 minutes.
          remedy: Run `midflight webhook deliveries {{ $labels.webhook }}` to see its replies.

      - alert: MidflightMetricsMissing
        expr: absent(midflight_workers)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No API node serves metrics, so no other alert can fire.
          remedy: Check the API nodes, the database, and the token that Prometheus sends.
