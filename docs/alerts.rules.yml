# Prometheus alert rules for Millrace: see production.md.
# Every instance reports the service's gauges, so the rules take their maximum.
groups:
  - name: millrace
    rules:
      - alert: MillraceAbsent
        expr: max by (service) (max_over_time(millrace_database_up[1d])) unless on (service) millrace_database_up
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.service }} reports metrics."
      # These two need a process that still reports, such as one that only publishes.
      - alert: MillraceNoInstance
        expr: min by (service) (millrace_no_instance_seconds) > 120
        labels: {severity: critical}
        annotations:
          summary: "No instance of {{ $labels.service }} has run for {{ $value | humanizeDuration }}. Run `millrace instances`."
      - alert: MillracePartNotRunning
        expr: |
          (min by (service, handler) (millrace_handler_no_instance_seconds) or min by (service) (millrace_outbox_no_instance_seconds)) > 120
          unless on (service) millrace_no_instance_seconds > 0
        labels: {severity: critical}
        annotations:
          summary: "No instance has run {{ or $labels.handler \"the forwarder\" }} of {{ $labels.service }} for {{ $value | humanizeDuration }}."
      - alert: MillraceScheduleStuck
        expr: |
          max by (service, schedule) (millrace_schedule_late_seconds unless millrace_schedule_paused == 1) > 30
          or max by (service, schedule) (millrace_schedule_failing) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Schedule {{ $labels.schedule }} of {{ $labels.service }} is overdue or failing. Run `millrace cron list`."
      - alert: MillraceDatabaseDown
        expr: millrace_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} of {{ $labels.service }} cannot read its database."
      - alert: MillraceHandlerPoison
        expr: max by (service, handler) (millrace_handler_poison) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.handler }} has {{ $value }} in the poison store. Run `millrace poison groups`."
      - alert: MillraceOutboxPoison
        expr: max by (service) (millrace_outbox_poison - millrace_outbox_unresolved) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} gave up on sending {{ $value }}. Run `millrace poison groups --unsent`."
      - alert: MillraceUnresolved
        expr: max by (service) (millrace_outbox_unresolved) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has {{ $value }} prepared and out of checks. Run `millrace prepared list`."
      - alert: MillraceSagaStuck
        expr: max by (service, saga) (millrace_saga_instances{status="stuck"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "Saga {{ $labels.saga }} has {{ $value }} stuck. Run `millrace saga list --status stuck`."
      - alert: MillraceDisconnected
        expr: max by (service, handler) (millrace_handler_disconnected) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.handler }} cannot subscribe to the transport. Run `millrace status`."
      - alert: MillraceBreakerOpen
        expr: max by (service, handler) (millrace_handler_breaker_open) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The breaker of {{ $labels.handler }} is open. Run `millrace status`."
      - alert: MillraceOverdue
        expr: max by (service, handler) (millrace_handler_overdue) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.handler }} is still running {{ $value }} after the timeout."
      - alert: MillraceUnroutable
        expr: max by (service) (millrace_outbox_unroutable) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} has {{ $value }} that nobody subscribes to. Run `millrace status`."
      - alert: MillraceOutboxLag
        expr: max by (service) (millrace_outbox_oldest_age_seconds unless millrace_outbox_paused == 1) > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited {{ $value | humanizeDuration }} in the outbox of {{ $labels.service }}."
      - alert: MillraceHandlerLag
        expr: max by (service, handler) (millrace_handler_oldest_age_seconds unless millrace_handler_paused == 1) > 30
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited {{ $value | humanizeDuration }} for {{ $labels.handler }}."
      # The broker gives no ages. This fires if it holds over 30 seconds of work, or nobody consumes.
      - alert: MillraceBrokerLag
        expr: |
          max by (service, handler) (millrace_handler_broker_backlog unless millrace_handler_paused == 1) > 0
          unless
          max by (service, handler) (millrace_handler_broker_backlog) <= 30 * sum by (service, handler) (rate(millrace_consumed_total[2m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.handler }} is not keeping up with the {{ $value }} in the broker."
      - alert: MillraceHandlerFailing
        expr: |
          sum by (service, handler) (rate(millrace_consume_errors_total[5m]))
          > 0.1 * sum by (service, handler) (rate(millrace_handle_duration_seconds_count[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the attempts of {{ $labels.handler }} fail."
      - alert: MillraceDegraded
        expr: max by (service) (millrace_degraded) == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Direct sends of {{ $labels.service }} go through the outbox: the transport is unavailable."
      - alert: MillraceLeftPaused
        expr: max by (service, handler) (millrace_handler_paused) == 1 or max by (service) (millrace_outbox_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.handler \"Forwarding\" }} of {{ $labels.service }} has been paused for an hour."
