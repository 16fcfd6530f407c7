# Prometheus rules for allot: name this file in rule_files, or make it the spec of a PrometheusRule.
# The scrape job is taken to be called allot.
groups:
  - name: allot.compatibility
    rules:
      # promtool refuses an abbreviated unit in a scraped name, so this one of KAI's is derived.
      - record: kai_queue_fair_share_memory_gb
        expr: kai_queue_fair_share_memory_bytes / 1e9
  - name: allot
    rules:
      - alert: AllotDown
        expr: absent(up{job="allot"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No allot scheduler answers, so its pods are not placed."
      - alert: AllotNoLeader
        expr: max by (lease) (allot_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica holds the Lease {{ $labels.lease }}, so its pods are not placed. The log says why."
      - alert: AllotCutOff
        expr: allot_api_server_reachable == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot follow the cluster. The log says why."
      - alert: AllotWritesFail
        expr: >-
          sum by (type) (rate(allot_writes_total{result="failed"}[10m]))
          > 0.2 * sum by (type) (rate(allot_writes_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The API server refuses more than a fifth of the {{ $labels.type }} writes. The log says why."
      - alert: AllotQueueBroken
        expr: allot_queue_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.queue }} starts no work. Run allot lint."
      - alert: AllotGuaranteeUnmet
        expr: >-
          allot_queue_allocated{resource="gpu"} < allot_queue_requested{resource="gpu"}
          and allot_queue_requested{resource="gpu"} <= allot_queue_quota{resource="gpu"}
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.queue }} asks for no more than its quota, yet waits. Run allot explain."
      - alert: AllotLongWait
        expr: allot_queue_longest_wait_seconds > 86400
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "Work in {{ $labels.kind }} {{ $labels.queue }} has waited for more than a day."
      - alert: AllotManyEvictions
        expr: sum by (queue, kind) (increase(allot_evicted_pods_total[1h])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.queue }} has lost more than 100 pods in an hour."
      - alert: AllotGpusOutsideQueues
        expr: allot_gpus_outside_queues > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} GPUs are held outside any queue. Run allot lint."
      - alert: AllotLedgerFails
        expr: allot_ledger_working == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Usage records cannot be written. Scheduling goes on; the log says why."
