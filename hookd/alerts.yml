---
# Prometheus alert rules for hookd. Scrape /_hookd/metrics under the job name `hookd`, with hookd's
# metrics_token as the bearer token.
groups:
  - name: hookd
    rules:
      - alert: HookdDown
        expr: up{job="hookd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: hookd on {{ $labels.instance }} does not answer, so hooks there are being dropped
          description: See `systemctl status hookd` and `journalctl -u hookd`. If the scrape gets 401, give it metrics_token.
      - alert: HookdRefusesHooks
        expr: increase(hookd_hooks_total{code="503"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: hookd on {{ $labels.instance }} refuses hooks for {{ $labels.route }}
          description: Its disk is full, or the route has reached max_bytes. Free space, or raise max_bytes.
      - alert: HookdGetsBadHooks
        expr: increase(hookd_hooks_total{code=~"4.."}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: hookd on {{ $labels.instance }} answers {{ $labels.code }} to hooks for {{ $labels.route }}
          description: >-
            They are not stored. 401 is a wrong token or signature, 400 a bad body or path, 405 a wrong method, 408 a body
            that came too slowly, 413 one too large, and 431 headers that are too large.
      - alert: HookdRouteBlocked
        expr: hookd_route_blocked == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.route }} on {{ $labels.instance }} is blocked by a request that is uncertain or refused"
          description: The playbook outage.recovery.survey names the request and the command that resolves it.
      - alert: HookdRouteStalled
        expr: hookd_route_stalled == 1 and hookd_route_held == 0 and hookd_route_blocked == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.route }} on {{ $labels.instance }} makes no progress on its backlog"
          description: Its receiver is down, or never takes one request. `journalctl -u hookd` has the receiver's answers.
      - alert: HookdRouteFailing
        expr: hookd_route_failing == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: hookd on {{ $labels.instance }} cannot work on the files of {{ $labels.route }}
          description: See `journalctl -u hookd` for the file and the cause.
      - alert: HookdBacklogIsOld
        expr: hookd_backlog_oldest_age_seconds > 900 and hookd_route_held == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} on {{ $labels.instance }} has had a request waiting for over 15 minutes"
          description: Check its receiver. hookd_attempts_total shows how attempts end.
      - alert: HookdRouteHeld
        expr: hookd_route_held == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} on {{ $labels.instance }} has been held for an hour"
          description: The module hookd_info names the hold's owner, and hookd_route releases it.
      - alert: HookdQuarantine
        expr: hookd_quarantined_entries > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.route }} on {{ $labels.instance }} has requests in quarantine"
          description: The module hookd_info shows them, with `samples`, and journal_quarantine puts them back.
