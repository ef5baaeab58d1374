# Prometheus alert rules for nowstream. They take each group of workers to be one job, with a name that
# starts with "nowstream". A stream's series moves with its owner, so no stream's alert keeps the instance label.
groups:
  - name: nowstream
    rules:
      - alert: NowstreamStreamFailed
        expr: max by (job, stream) (nowstream_stream_health{health="failed"}) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} has failed. The status page gives the cause and the remedy."

      - alert: NowstreamStreamNeedsAttention
        expr: max by (job, stream) (nowstream_stream_health{health="attention"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The topic of {{ $labels.stream }} is known to differ from its table. The status page says why."

      - alert: NowstreamStreamBehind
        # Paused, waiting or owing a pass. A stopped or inactive stream is off on purpose, and a backfill has its own alert.
        expr: |
          max by (job, stream) (
            nowstream_stream_health{health="behind"} == 1
            and on (job, instance, stream) nowstream_stream_state{state=~"RUNNING|PAUSED"} == 1
            unless on (job, instance, stream) (
              nowstream_stream_backfill_rows and on (job, instance, stream) nowstream_stream_state{state="RUNNING"} == 1
            )
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has been behind for an hour. The status page says why."

      - alert: NowstreamReconcileOverdue
        # The extra day allows for a backfill_window.
        expr: |
          max by (job, stream) (
            time() - nowstream_stream_reconciled_timestamp_seconds > 2 * nowstream_stream_reconcile_interval_seconds + 86400
            and on (job, instance, stream) nowstream_stream_state{state="RUNNING"} == 1
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} was last reconciled {{ $value | humanizeDuration }} ago."

      - alert: NowstreamReconcileRepairs
        expr: sum by (job, stream) (max by (job, stream, difference) (nowstream_stream_repaired_rows)) > 1000
        labels: {severity: info}
        annotations:
          summary: "Reconcile has repaired {{ $value }} rows of {{ $labels.stream }} since its last full pass began."

      - alert: NowstreamStreamLagging
        # A paused or stopped stream falls behind on purpose, and a worker outside its group keeps old series.
        expr: |
          max by (job, stream) (
            nowstream_stream_lag_seconds
            and on (job, instance, stream) nowstream_stream_state{state="RUNNING"} == 1
          ) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is {{ $value | humanizeDuration }} behind the instance."

      - alert: NowstreamStreamsNotOwned
        # The second term counts streams that failed because their owner's configuration lacks them.
        expr: |
          max by (job) (nowstream_group_streams{state="UNASSIGNED"})
          + max by (job) (nowstream_group_streams{state="FAILED"})
          - sum by (job) (nowstream_stream_state{state="FAILED"} or 0 * nowstream_group_workers) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker runs {{ $value }} of the streams."

      - alert: NowstreamDeadLetters
        # The first term lasts until the rows are published. The second also counts those of scheduled shares, which no ledger has.
        expr: |
          max by (job, stream) (nowstream_stream_dead_letter_rows) > 0
          or sum by (job, stream) (increase(nowstream_stream_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Rows of {{ $labels.stream }} could not be published. nowstream dead-letters list says why."

      - alert: NowstreamBackfillStalled
        # Longer than a day, so that a backfill_window does not set it off.
        expr: |
          max by (job, stream) (
            nowstream_stream_backfill_rows
            and on (job, instance, stream) nowstream_stream_state{state="RUNNING"} == 1
          ) == max by (job, stream) (nowstream_stream_backfill_rows offset 25h)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The backfill of {{ $labels.stream }} has read nothing for a day."

      - alert: NowstreamRequestsFailing
        expr: |
          sum by (job) (rate(nowstream_requests_total{status=~"5..|401|error"}[5m]))
          / sum by (job) (rate(nowstream_requests_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to the instance fail."

      - alert: NowstreamRateLimited
        expr: max by (job) (rate(nowstream_rate_limited_seconds_total[1h])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The instance's rate limit holds a worker {{ $value | humanizePercentage }} of the time."

      - alert: NowstreamTransactionsAborting
        expr: sum by (job) (increase(nowstream_transactions_total{outcome="aborted"}[10m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Kafka transactions keep being aborted. The workers' logs say why."

      - alert: NowstreamWorkerDown
        expr: up{job=~"nowstream.*"} == 0 or nowstream_worker_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, outside its group or waiting for Kafka."

      - alert: NowstreamAbsent
        expr: absent(nowstream_worker_ready == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No worker is running, so nothing is published."
