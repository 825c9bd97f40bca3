---
# Prometheus alert rules for a survey that runs every five minutes. See docs/monitoring.md.
# They go by the survey alone: the files of the other playbooks stay as their last run left them.
groups:
  - name: outage-recovery
    rules:
      # Looking back a day, it also notices one fleet's file or exporter vanishing.
      - alert: OutageRecoverySurveyStopped
        expr: time() - max_over_time(outage_recovery_run_timestamp_seconds{playbook="survey"}[1d]) > 30 * 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No survey has finished for {{ $value | humanizeDuration }}, so the other alerts know nothing new."

      - alert: OutageRecoverySurveyMissing
        expr: absent(outage_recovery_run_timestamp_seconds{playbook="survey"})
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no survey's metrics at all."

      - alert: OutageRecoverySurveyUnfinished
        expr: outage_recovery_run_unfinished{playbook="survey"} == 1
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "Surveys start and do not finish. Read the output of the last one."

      - alert: OutageRecoveryUnknown
        expr: outage_recovery_unknown{playbook="survey"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} cannot be read, so work may be stuck there unseen."

      - alert: OutageRecoveryHostsLeftOut
        expr: outage_recovery_unparsed_sources{playbook="survey"} + outage_recovery_hosts_not_reached > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The survey leaves hosts out. Its report says which inventory source or hosts."

      - alert: OutageRecoveryBacklogOld
        expr: outage_recovery_oldest_age_seconds{playbook="survey"} > 15 * 60 unless outage_recovery_failed_jobs
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} has work that has waited {{ $value | humanizeDuration }}."

      - alert: OutageRecoveryBacklogUndated
        expr: >-
          outage_recovery_backlog{playbook="survey"} > 0 unless outage_recovery_oldest_age_seconds unless outage_recovery_failed_jobs
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} has {{ $value }} waiting, of unknown age."

      - alert: OutageRecoveryFailedJobs
        expr: outage_recovery_failed_jobs{playbook="survey"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} has {{ $value }} failed jobs."

      - alert: OutageRecoveryFailedJobsExpire
        expr: outage_recovery_expires_in_seconds{playbook="survey"} < 24 * 60 * 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} starts to delete its failed jobs in {{ $value | humanizeDuration }}. Replay or export them."

      - alert: OutageRecoveryStalled
        expr: outage_recovery_stalled{playbook="survey"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} has {{ $value }} ready that do not move. Check its workers or its receiver."

      - alert: OutageRecoveryPoison
        expr: outage_recovery_poison{playbook="survey"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} has {{ $value }} that workers read again and again."

      - alert: OutageRecoveryBlocked
        expr: outage_recovery_blocked{playbook="survey"} > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} sends nothing until a person decides on {{ $value }} uncertain."

      - alert: OutageRecoveryHeld
        expr: outage_recovery_held{playbook="survey"} > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} is still paused. Release it, or finish the recover that paused it."

      - alert: OutageRecoveryNeedsAttention
        expr: >-
          outage_recovery_quarantined{playbook="survey"} + outage_recovery_unrecognised_files + outage_recovery_faults > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.host }} {{ $labels.store }} has a quarantine, files that are not read, or a fault. The survey says which."
