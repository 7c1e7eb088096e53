# For `promtool test rules`: when each alert fires, and that a healthy fleet fires none.
rule_files: [../../deploy/alerts.yml]

tests:
  - name: a healthy fleet, with a restart's blips and callers that are turned away
    interval: 1m
    input_series:
      - { series: 'up{job="pinwall", instance="a"}', values: 1 1 0 1+0x20 }
      - { series: 'pinwall_drifted_items{instance="a", pinwall_upstream="pay"}', values: 0+0x20 }
      - { series: 'pinwall_unresolved_calls{instance="a"}', values: 0 0 1 0+0x20 }
      - { series: 'pinwall_audit_up{instance="a"}', values: 1+0x20 }
      - { series: 'pinwall_store_up{instance="a"}', values: 1 1 0 1+0x20 }
      - { series: 'pinwall_config_current{instance="a"}', values: 1+0x20 }
      - { series: 'pinwall_upstream_up{instance="a", pinwall_upstream="pay"}', values: 0 0 1+0x20 }
      - { series: 'pinwall_rejections_total{instance="a", reason="rate"}', values: 0+9x20 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[20m])', eval_time: 20m, exp_samples: [] }

  - name: everything fails, and what both replicas see is one alert
    interval: 1m
    input_series:
      - { series: 'up{job="pinwall", instance="c"}', values: 0+0x20 }
      - { series: 'pinwall_drifted_items{instance="a", pinwall_upstream="pay"}', values: 2+0x20 }
      - { series: 'pinwall_drifted_items{instance="b", pinwall_upstream="pay"}', values: 2+0x20 }
      - { series: 'pinwall_unresolved_calls{instance="a"}', values: 3+0x20 }
      - { series: 'pinwall_unresolved_calls{instance="b"}', values: 3+0x20 }
      - { series: 'pinwall_audit_up{instance="a"}', values: 1+0x17 0 1 1 }
      - { series: 'pinwall_store_up{instance="a"}', values: 0+0x20 }
      - { series: 'pinwall_config_current{instance="a"}', values: 0+0x20 }
      - { series: 'pinwall_upstream_up{instance="a", pinwall_upstream="pay"}', values: 0+0x20 }
      - { series: 'pinwall_rejections_total{instance="a", reason="streams"}', values: 0+9x20 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="PinwallDrift"}', value: 1 }
          - { labels: '{alertname="PinwallUnknownOutcome"}', value: 1 }
          - { labels: '{alertname="PinwallAuditFailure"}', value: 1 }
          - { labels: '{alertname="PinwallStoreDown"}', value: 1 }
          - { labels: '{alertname="PinwallStaleConfiguration"}', value: 1 }
          - { labels: '{alertname="PinwallUpstreamDown"}', value: 1 }
          - { labels: '{alertname="PinwallShedsLoad"}', value: 1 }
          - { labels: '{alertname="PinwallNotScraped"}', value: 1 }

  - name: no replica is known to Prometheus
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - { labels: '{alertname="PinwallNotScraped"}', value: 1 }
