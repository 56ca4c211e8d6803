# Alert rules for rmproxy. Each description says what to do. See also docs/observability.md.
groups:
  - name: rmproxy
    rules:
      # An outage moves between these two states, so they are summed to keep the alert's clock running.
      - alert: RmproxyWorkersFailToStart
        expr: sum without (state) (rmproxy_workload_state{state=~"open|recovering"}) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The workers of {{ $labels.workload }} fail to start.
          description: The cause, what is at fault and the next probe are on the status page of {{ $labels.instance }}, and in "rmproxy status".

      # A bad node opens no breaker. The look back bridges the gap between two bans, and one ban alone is too short.
      - alert: RmproxyNodeKeepsFailing
        expr: max_over_time(rmproxy_barred_nodes[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The workers of {{ $labels.workload }} keep being steered round a bad node.
          description: Mend or cordon it. Its name is on the status page of {{ $labels.instance }}, and in "rmproxy status {{ $labels.workload }}".

      - alert: RmproxyBudgetExhausted
        expr: rmproxy_workload_state{state="exhausted"} > 0
        labels:
          severity: critical
        annotations:
          summary: The failure budget of {{ $labels.workload }} is spent.
          description: It gets no more workers. Fix the cause, then run "rmproxy reset {{ $labels.workload }}".

      - alert: RmproxyBudgetLow
        expr: rmproxy_budget_left_starts > 0 and rmproxy_budget_left_starts / rmproxy_budget_starts <= 0.25
        labels:
          severity: warning
        annotations:
          summary: The failure budget of {{ $labels.workload }} has {{ $value }} failed starts left.
          description: At none, the workload gets no more workers until it is reset.

      - alert: RmproxyLeftPaused
        expr: rmproxy_workload_state{state="paused"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: The workload {{ $labels.workload }} has been paused for an hour.
          description: It gets no workers until you run "rmproxy resume {{ $labels.workload }}".

      - alert: RmproxyLimiterRefuses
        expr: rate(rmproxy_decisions_total{decision=~"rate-limited|too-many-starting|too-many-live|queue-full"}[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The workload {{ $labels.workload }} keeps being refused as {{ $labels.decision }}.
          description: Either it asks for too many workers, or its [limiter] keys or the fleet's rate are too tight.

      # A cap parks pods and refuses none. The other states have alerts of their own.
      - alert: RmproxyPodsStayParked
        expr: rmproxy_parked_pods > 0 and ignoring (state) rmproxy_workload_state{state="closed"} > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A limit keeps {{ $value }} pods of {{ $labels.workload }} parked.
          description: Either it asks for too many workers, or its [limiter] keys or the fleet's rate are too tight.

      # A caller whose timeout is shorter than its wait is never refused.
      - alert: RmproxyCallersHangUp
        expr: rate(rmproxy_decisions_total{decision="abandoned"}[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The callers of {{ $labels.workload }} keep hanging up while they are held.
          description: The status page of {{ $labels.instance }} says what holds them. Keep limiter.max_wait below their timeout.

      - alert: RmproxyFleetStoreDown
        expr: count by (fleet) (rmproxy_fleet_shared == 0) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Proxies in the fleet {{ $labels.fleet }} get no answer from its store.
          description: Each keeps to fleet.fallback_rate, and nothing limits their sum. Their logs and status pages give the cause.

      - alert: RmproxyBypassed
        expr: rmproxy_bypassed > 0
        labels:
          severity: warning
        annotations:
          summary: The job manager beside the proxy at {{ $labels.instance }} creates workers without it.
          description: The job has no cool-down and no budget. The proxy's log and status page name the likely setting.

      # A webhook that is down can report nothing, so this reads the API server's own count. That series
      # begins at 1, which increase() misses: the second part finds one that earlier scrapes lacked.
      - alert: RmproxyPodsUnguarded
        expr: |
          count(
            increase(apiserver_admission_webhook_fail_open_count{name="inject.rmproxy.local"}[1h]) > 0
            or (
              count_over_time(apiserver_admission_webhook_fail_open_count{name="inject.rmproxy.local"}[1h])
                < ignoring (name, type) group_left sum_over_time(up[1h])
              and apiserver_admission_webhook_fail_open_count
            )
          )
        labels:
          severity: warning
        annotations:
          summary: Labeled pods were created in the last hour while rmproxy's webhook gave no answer.
          description: Managers among them have no sidecar. Mend the webhook, then restart those that "rmproxy status -A" lists as unguarded.

      - alert: RmproxyWatchDown
        expr: rmproxy_pod_watches{health="down"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The proxy at {{ $labels.instance }} cannot watch pods.
          description: It sees no failed starts, so it gives no cool-down. Check the API server, and the proxy's right to list and watch pods.

      - alert: RmproxyReloadFailed
        expr: rmproxy_config_last_reload_successful == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The proxy at {{ $labels.instance }} rejected its configuration or certificate.
          description: It runs on the old one, and would not survive a restart. Its log and status page give the error.

      - alert: RmproxyStateNotSaved
        expr: rmproxy_state_file_healthy == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The proxy at {{ $labels.instance }} cannot write its state file.
          description: A restart would forget cool-downs, budgets and pauses.
