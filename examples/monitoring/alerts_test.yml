# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: a stream that needs attention, beside one that is behind
    interval: 1m
    input_series:
      - series: nowstream_stream_health{job="nowstream",instance="a",stream="incident",health="attention"}
        values: 1x20
      - series: nowstream_stream_health{job="nowstream",instance="a",stream="problem",health="behind"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 10m, alertname: NowstreamStreamNeedsAttention, exp_alerts: []}
      - eval_time: 16m
        alertname: NowstreamStreamNeedsAttention
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, stream: incident}
            exp_annotations: {summary: "The topic of incident is known to differ from its table. The status page says why."}

  - name: behind for an hour, and not by a backfill or on purpose
    interval: 1m
    input_series:
      - series: nowstream_stream_health{job="nowstream",instance="a",stream="paused",health="behind"}
        values: 1x70
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="paused",state="PAUSED"}
        values: 1x70
      - series: nowstream_stream_health{job="nowstream",instance="a",stream="inactive",health="behind"}
        values: 1x70
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="inactive",state="STOPPED"}
        values: 1x70
      - series: nowstream_stream_health{job="nowstream",instance="a",stream="large",health="behind"}
        values: 1x70
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="large",state="RUNNING"}
        values: 1x70
      - series: nowstream_stream_backfill_rows{job="nowstream",instance="a",stream="large"}
        values: 0+100x70
    alert_rule_test:
      - {eval_time: 50m, alertname: NowstreamStreamBehind, exp_alerts: []}
      - eval_time: 65m
        alertname: NowstreamStreamBehind
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, stream: paused}
            exp_annotations: {summary: "paused has been behind for an hour. The status page says why."}

  - name: a reconcile that is overdue and repaired much, beside a stream that has none
    interval: 1m
    input_series:
      - series: nowstream_stream_reconciled_timestamp_seconds{job="nowstream",instance="a",stream="incident"}
        values: -344400x30
      - series: nowstream_stream_reconcile_interval_seconds{job="nowstream",instance="a",stream="incident"}
        values: 86400x30
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="incident",state="RUNNING"}
        values: 1x30
      - series: nowstream_stream_reconciled_timestamp_seconds{job="nowstream",instance="a",stream="off"}
        values: -344400x30
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="off",state="RUNNING"}
        values: 1x30
      - series: nowstream_stream_repaired_rows{job="nowstream",instance="a",stream="incident",difference="stale"}
        values: 900x30
      - series: nowstream_stream_repaired_rows{job="nowstream",instance="a",stream="incident",difference="extra"}
        values: 0x10 300x20
    alert_rule_test:
      - {eval_time: 5m, alertname: NowstreamReconcileRepairs, exp_alerts: []}
      - eval_time: 20m
        alertname: NowstreamReconcileRepairs
        exp_alerts:
          - exp_labels: {job: nowstream, severity: info, stream: incident}
            exp_annotations: {summary: "Reconcile has repaired 1200 rows of incident since its last full pass began."}
      - eval_time: 20m
        alertname: NowstreamReconcileOverdue
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, stream: incident}
            exp_annotations: {summary: "incident was last reconciled 4d 0h 0m 0s ago."}

  - name: a dead letter that is still open after a restart
    interval: 1m
    input_series:
      - series: nowstream_stream_dead_letter_rows{job="nowstream",instance="b",stream="incident"}
        values: 1x40 0x10
    alert_rule_test:
      - eval_time: 30m
        alertname: NowstreamDeadLetters
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, stream: incident}
            exp_annotations: {summary: "Rows of incident could not be published. nowstream dead-letters list says why."}
      - {eval_time: 45m, alertname: NowstreamDeadLetters, exp_alerts: []}

  - name: a failed stream, which has an owner
    interval: 1m
    input_series:
      - series: nowstream_stream_health{job="nowstream",instance="a",stream="incident",health="failed"}
        values: 0x4 1x20
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="incident",state="FAILED"}
        values: 0x4 1x20
      - series: nowstream_group_streams{job="nowstream",instance="a",state="FAILED"}
        values: 0x4 1x20
      - series: nowstream_group_streams{job="nowstream",instance="a",state="UNASSIGNED"}
        values: 0x25
      - series: nowstream_group_workers{job="nowstream",instance="a"}
        values: 1x25
    alert_rule_test:
      - {eval_time: 4m, alertname: NowstreamStreamFailed, exp_alerts: []}
      - eval_time: 7m
        alertname: NowstreamStreamFailed
        exp_alerts:
          - exp_labels: {job: nowstream, severity: critical, stream: incident}
            exp_annotations: {summary: "incident has failed. The status page gives the cause and the remedy."}
      - {eval_time: 20m, alertname: NowstreamStreamsNotOwned, exp_alerts: []}

  - name: lag counts across a change of owner, and not while paused
    interval: 1m
    input_series:
      - series: nowstream_stream_lag_seconds{job="nowstream",instance="a",stream="incident"}
        values: 600x2 stale
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="incident",state="RUNNING"}
        values: 1x2 stale
      - series: nowstream_stream_lag_seconds{job="nowstream",instance="b",stream="incident"}
        values: _x3 600x9
      - series: nowstream_stream_state{job="nowstream",instance="b",stream="incident",state="RUNNING"}
        values: _x3 1x9
      - series: nowstream_stream_lag_seconds{job="nowstream",instance="a",stream="paused"}
        values: 900x12
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="paused",state="RUNNING"}
        values: 0x12
      - series: nowstream_stream_lag_seconds{job="nowstream",instance="a",stream="quiet"}
        values: 0x12
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="quiet",state="RUNNING"}
        values: 1x12
    alert_rule_test:
      - {eval_time: 4m, alertname: NowstreamStreamLagging, exp_alerts: []}
      - eval_time: 6m
        alertname: NowstreamStreamLagging
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, stream: incident}
            exp_annotations: {summary: "incident is 10m 0s behind the instance."}

  - name: streams that nobody runs
    interval: 1m
    input_series:
      - series: nowstream_group_streams{job="nowstream",instance="a",state="UNASSIGNED"}
        values: 2x10
      - series: nowstream_group_streams{job="nowstream",instance="a",state="FAILED"}
        values: 1x10
      - series: nowstream_group_workers{job="nowstream",instance="a"}
        values: 1x10
    alert_rule_test:
      - {eval_time: 2m, alertname: NowstreamStreamsNotOwned, exp_alerts: []}
      - eval_time: 6m
        alertname: NowstreamStreamsNotOwned
        exp_alerts:
          - exp_labels: {job: nowstream, severity: critical}
            exp_annotations: {summary: "No worker runs 3 of the streams."}

  - name: one dead letter
    interval: 1m
    input_series:
      - series: nowstream_stream_dead_letters_total{job="nowstream",instance="a",stream="incident"}
        values: 0x5 1x30
    alert_rule_test:
      - {eval_time: 5m, alertname: NowstreamDeadLetters, exp_alerts: []}
      - eval_time: 7m
        alertname: NowstreamDeadLetters
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, stream: incident}
            exp_annotations: {summary: "Rows of incident could not be published. nowstream dead-letters list says why."}
      - {eval_time: 30m, alertname: NowstreamDeadLetters, exp_alerts: []}

  - name: a backfill that stands still, beside one that moves
    interval: 4m
    input_series:
      - series: nowstream_stream_backfill_rows{job="nowstream",instance="a",stream="stuck"}
        values: 500x400
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="stuck",state="RUNNING"}
        values: 1x400
      - series: nowstream_stream_backfill_rows{job="nowstream",instance="a",stream="moving"}
        values: 0+10x400
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="moving",state="RUNNING"}
        values: 1x400
    alert_rule_test:
      - {eval_time: 20h, alertname: NowstreamBackfillStalled, exp_alerts: []}
      - eval_time: 26h
        alertname: NowstreamBackfillStalled
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, stream: stuck}
            exp_annotations: {summary: "The backfill of stuck has read nothing for a day."}

  - name: failing requests, of which a 429 is none
    interval: 1m
    input_series:
      - series: nowstream_requests_total{job="nowstream",instance="a",status="200"}
        values: 0+60x40
      - series: nowstream_requests_total{job="nowstream",instance="a",status="429"}
        values: 0+30x40
      - series: nowstream_requests_total{job="nowstream",instance="a",status="503"}
        values: 0x19 0+30x20
    alert_rule_test:
      - {eval_time: 18m, alertname: NowstreamRequestsFailing, exp_alerts: []}
      - eval_time: 38m
        alertname: NowstreamRequestsFailing
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning}
            exp_annotations: {summary: "25% of the requests to the instance fail."}

  - name: a rate limit
    interval: 1m
    input_series:
      - series: nowstream_rate_limited_seconds_total{job="nowstream",instance="a"}
        values: 0+30x90
    alert_rule_test:
      - {eval_time: 20m, alertname: NowstreamRateLimited, exp_alerts: []}
      - eval_time: 80m
        alertname: NowstreamRateLimited
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning}
            exp_annotations: {summary: "The instance's rate limit holds a worker 50% of the time."}

  - name: aborts that go on
    interval: 1m
    input_series:
      - series: nowstream_transactions_total{job="nowstream",instance="a",outcome="committed"}
        values: 0+100x50
      - series: nowstream_transactions_total{job="nowstream",instance="a",outcome="aborted"}
        values: 0x4 1x19 1+2x25
    alert_rule_test:
      - {eval_time: 20m, alertname: NowstreamTransactionsAborting, exp_alerts: []}
      - eval_time: 45m
        alertname: NowstreamTransactionsAborting
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning}
            exp_annotations: {summary: "Kafka transactions keep being aborted. The workers' logs say why."}

  - name: one worker down, and then the other outside its group
    interval: 1m
    input_series:
      - series: up{job="nowstream",instance="a"}
        values: 0x30
      - series: up{job="nowstream",instance="b"}
        values: 1x30
      - series: nowstream_worker_ready{job="nowstream",instance="b"}
        values: 1x10 0x20
    alert_rule_test:
      - eval_time: 8m
        alertname: NowstreamWorkerDown
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, instance: a}
            exp_annotations: {summary: "a is down, outside its group or waiting for Kafka."}
      - {eval_time: 8m, alertname: NowstreamAbsent, exp_alerts: []}
      - eval_time: 20m
        alertname: NowstreamWorkerDown
        exp_alerts:
          - exp_labels: {job: nowstream, severity: warning, instance: a}
            exp_annotations: {summary: "a is down, outside its group or waiting for Kafka."}
          - exp_labels: {job: nowstream, severity: warning, instance: b}
            exp_annotations: {summary: "b is down, outside its group or waiting for Kafka."}
      - eval_time: 20m
        alertname: NowstreamAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is running, so nothing is published."}

  - name: a worker that is cut off keeps its series, while another runs the stream
    interval: 1m
    input_series:
      - series: nowstream_stream_lag_seconds{job="nowstream",instance="a",stream="incident"}
        values: 0+60x20
      - series: nowstream_stream_state{job="nowstream",instance="a",stream="incident",state="RUNNING"}
        values: 0x20
      - series: nowstream_stream_lag_seconds{job="nowstream",instance="b",stream="incident"}
        values: 0x20
      - series: nowstream_stream_state{job="nowstream",instance="b",stream="incident",state="RUNNING"}
        values: 1x20
    alert_rule_test:
      - {eval_time: 20m, alertname: NowstreamStreamLagging, exp_alerts: []}

  - name: a cluster without a quorum
    interval: 1m
    input_series:
      - series: nowstream_worker_ready{job="nowstream",instance="a"}
        values: 1 0x10
      - series: nowstream_group_workers{job="nowstream",instance="a"}
        values: 1x11
      - series: nowstream_group_streams{job="nowstream",instance="a",state="UNASSIGNED"}
        values: 0 2x10
      - series: nowstream_group_streams{job="nowstream",instance="a",state="FAILED"}
        values: 0x11
    alert_rule_test:
      - eval_time: 7m
        alertname: NowstreamAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No worker is running, so nothing is published."}
      - eval_time: 7m
        alertname: NowstreamStreamsNotOwned
        exp_alerts:
          - exp_labels: {job: nowstream, severity: critical}
            exp_annotations: {summary: "No worker runs 2 of the streams."}
