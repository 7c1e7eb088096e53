# Prometheus alert rules, for replicas that are scraped as the job `pinwall`.
groups:
  - name: pinwall
    rules:
      - alert: PinwallDrift
        expr: max by (pinwall_upstream) (pinwall_drifted_items) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pinwall_upstream }} has changed {{ $value }} of its pinned items"
          action: Run `pinwall fetch` and `pinwall diff`, then publish the change or call the vendor.

      # Every replica reports the store's count. The wait gives a late result time to arrive.
      - alert: PinwallUnknownOutcome
        expr: max(pinwall_unresolved_calls) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Writes that may or may not have run: {{ $value }}"
          action: Run `pinwall calls list`, ask the vendor, then run `pinwall calls resolve`.

      # Also catches a log that fails and recovers by turns.
      - alert: PinwallAuditFailure
        expr: min_over_time(pinwall_audit_up[5m]) == 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} could not write its audit log, and refuses calls while it cannot"
          action: Free its disk, or restore the sink that its log names. It resumes by itself.

      - alert: PinwallStoreDown
        expr: pinwall_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store, and refuses ledgered calls"
          action: Restore the database. Do not fail over to a standby that is behind.

      - alert: PinwallStaleConfiguration
        expr: pinwall_config_current == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} refused an edit, so a revoked key may still work"
          action: Run `pinwall check` in its folder.

      - alert: PinwallUpstreamDown
        expr: pinwall_upstream_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} cannot reach {{ $labels.pinwall_upstream }}"
          action: Run `pinwall fetch` with the upstream's name to see why.

      - alert: PinwallShedsLoad
        expr: sum by (instance, reason) (rate(pinwall_rejections_total{reason=~"connections|sessions|streams|bytes"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is at its limit of {{ $labels.reason }}"
          action: Add a replica, or raise the key under `[limits]`.

      # Without it, a gateway that is gone would silence the rules above.
      - alert: PinwallNotScraped
        expr: up{job="pinwall"} == 0 or absent(up{job="pinwall"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A replica gives no metrics
          action: Check that it runs, and that the scraper's key has the scope `pinwall.metrics`.
