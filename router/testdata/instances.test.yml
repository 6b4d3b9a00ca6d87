# For `promtool test rules`: see TestAlertRulesPassPromtool.
rule_files: [../../docs/alerts.rules.yml]
tests:
  - name: a restart and a paused schedule raise nothing
    interval: 1m
    input_series:
      - {series: 'millrace_no_instance_seconds{service="shop"}', values: 0 50 0x8}
      - {series: 'millrace_schedule_late_seconds{service="shop", schedule="nightly"}', values: 600x10}
      - {series: 'millrace_schedule_paused{service="shop", schedule="nightly"}', values: 1x10}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[10m])', eval_time: 10m, exp_samples: []}

  - name: a stopped service raises one alert, and so does a stopped part of a running service
    interval: 1m
    input_series:
      - {series: 'millrace_no_instance_seconds{service="shop"}', values: 0+60x10}
      - {series: 'millrace_outbox_no_instance_seconds{service="shop"}', values: 0+60x10}
      - {series: 'millrace_handler_no_instance_seconds{service="shop", handler="ledger"}', values: 0+60x10}
      - {series: 'millrace_no_instance_seconds{service="till"}', values: 0x10}
      - {series: 'millrace_outbox_no_instance_seconds{service="till"}', values: 0+60x10}
      - {series: 'millrace_handler_no_instance_seconds{service="till", handler="mail"}', values: 0+60x10}
      - {series: 'millrace_schedule_late_seconds{service="till", schedule="late"}', values: 0+60x10}
      - {series: 'millrace_schedule_failing{service="till", schedule="failing"}', values: 1x10}
    promql_expr_test:
      - expr: count by (alertname, service) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="MillraceNoInstance", service="shop"}', value: 1}
          - {labels: '{alertname="MillracePartNotRunning", service="till"}', value: 2}
          - {labels: '{alertname="MillraceScheduleStuck", service="till"}', value: 2}
