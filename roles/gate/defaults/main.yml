---
# meta/argument_specs.yml describes these.
recovery_journals: []
recovery_ledgers: []
recovery_databases: []
recovery_brokers: []
recovery_report_dir: recovery-reports

recovery_gate_max_pending: 0
recovery_gate_max_quarantined: 0
recovery_gate_max_unrecognised: 0
recovery_gate_max_failed_jobs: 0
recovery_gate_max_queued: unlimited
recovery_gate_max_age: unlimited
recovery_gate_wait: 0
