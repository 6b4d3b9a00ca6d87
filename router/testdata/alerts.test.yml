# For `promtool test rules`: see TestAlertRulesPassPromtool.
rule_files: [../../docs/alerts.rules.yml]
tests:
  - name: a healthy service raises nothing
    interval: 1m
    input_series:
      - {series: 'millrace_database_up{service="shop", instance="a"}', values: 1x90}
      - {series: 'millrace_database_up{service="shop", instance="replaced"}', values: 1x3 stale}
      - {series: 'millrace_degraded{service="shop"}', values: 0 1 0x88}
      - {series: 'millrace_outbox_poison{service="shop"}', values: 0x90}
      - {series: 'millrace_outbox_unresolved{service="shop"}', values: 0x90}
      - {series: 'millrace_saga_instances{service="shop", saga="checkout", status="running"}', values: 9x90}
      - {series: 'millrace_outbox_unroutable{service="shop"}', values: 0x90}
      - {series: 'millrace_outbox_oldest_age_seconds{service="shop"}', values: 29x90}
      - {series: 'millrace_handler_poison{service="shop", handler="busy"}', values: 0x90}
      - {series: 'millrace_handler_broker_backlog{service="shop", handler="busy"}', values: 200x90}
      - {series: 'millrace_consumed_total{service="shop", handler="busy"}', values: 0+600x90}
      - {series: 'millrace_consume_errors_total{service="shop", handler="busy"}', values: 0+6x90}
      - {series: 'millrace_handle_duration_seconds_count{service="shop", handler="busy"}', values: 0+606x90}
      - {series: 'millrace_handler_broker_backlog{service="shop", handler="idle"}', values: 0x90}
      - {series: 'millrace_handler_paused{service="shop", handler="paused"}', values: 1x30 0x59}
      - {series: 'millrace_handler_oldest_age_seconds{service="shop", handler="paused"}', values: 0+60x30 0x59}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}

  - name: each trouble raises one alert, however many instances see it
    interval: 1m
    input_series:
      - {series: 'millrace_database_up{service="gone", instance="a"}', values: 1x3 stale}
      - {series: 'millrace_database_up{service="shop", instance="c"}', values: 0x70}
      - {series: 'millrace_degraded{service="shop", instance="a"}', values: 1x70}
      - {series: 'millrace_degraded{service="shop", instance="b"}', values: 0x70}
      - {series: 'millrace_outbox_poison{service="shop"}', values: 3x70}
      - {series: 'millrace_outbox_unresolved{service="shop"}', values: 1x70}
      - {series: 'millrace_outbox_unroutable{service="shop"}', values: 2x70}
      - {series: 'millrace_outbox_oldest_age_seconds{service="shop"}', values: 31x70}
      - {series: 'millrace_outbox_paused{service="till"}', values: 1x70}
      - {series: 'millrace_handler_poison{service="shop", handler="ledger", instance="a"}', values: 500x70}
      - {series: 'millrace_handler_poison{service="shop", handler="ledger", instance="b"}', values: 500x70}
      - {series: 'millrace_handler_oldest_age_seconds{service="shop", handler="ledger"}', values: 31x70}
      - {series: 'millrace_consume_errors_total{service="shop", handler="ledger"}', values: 0+20x70}
      - {series: 'millrace_handle_duration_seconds_count{service="shop", handler="ledger"}', values: 0+100x70}
      - {series: 'millrace_handler_broker_backlog{service="shop", handler="slow"}', values: 400x70}
      - {series: 'millrace_consumed_total{service="shop", handler="slow"}', values: 0+600x70}
      - {series: 'millrace_handler_broker_backlog{service="shop", handler="stopped"}', values: 1x70}
      - {series: 'millrace_handler_disconnected{service="shop", handler="stopped"}', values: 1x70}
      - {series: 'millrace_handler_breaker_open{service="shop", handler="ledger"}', values: 1x70}
      - {series: 'millrace_handler_overdue{service="shop", handler="slow"}', values: 2x70}
      - {series: 'millrace_saga_instances{service="shop", saga="checkout", status="stuck"}', values: 1x70}
    alert_rule_test:
      - alertname: MillraceHandlerPoison
        eval_time: 1m
        exp_alerts:
          - exp_labels: {service: shop, handler: ledger, severity: critical}
            exp_annotations: {summary: "ledger has 500 in the poison store. Run `millrace poison groups`."}
      - alertname: MillraceLeftPaused
        eval_time: 70m
        exp_alerts:
          - exp_labels: {service: till, severity: warning}
            exp_annotations: {summary: Forwarding of till has been paused for an hour.}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 70m
        exp_samples:
          - {labels: '{alertname="MillraceAbsent"}', value: 1}
          - {labels: '{alertname="MillraceDatabaseDown"}', value: 1}
          - {labels: '{alertname="MillraceHandlerPoison"}', value: 1}
          - {labels: '{alertname="MillraceOutboxPoison"}', value: 1}
          - {labels: '{alertname="MillraceUnresolved"}', value: 1}
          - {labels: '{alertname="MillraceSagaStuck"}', value: 1}
          - {labels: '{alertname="MillraceDisconnected"}', value: 1}
          - {labels: '{alertname="MillraceBreakerOpen"}', value: 1}
          - {labels: '{alertname="MillraceOverdue"}', value: 1}
          - {labels: '{alertname="MillraceUnroutable"}', value: 1}
          - {labels: '{alertname="MillraceOutboxLag"}', value: 1}
          - {labels: '{alertname="MillraceHandlerLag"}', value: 1}
          - {labels: '{alertname="MillraceBrokerLag"}', value: 2}
          - {labels: '{alertname="MillraceHandlerFailing"}', value: 1}
          - {labels: '{alertname="MillraceDegraded"}', value: 1}
          - {labels: '{alertname="MillraceLeftPaused"}', value: 1}
