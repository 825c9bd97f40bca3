---
# meta/argument_specs.yml describes these.
recovery_journals: []
recovery_ledgers: []
recovery_databases: []
recovery_brokers: []
recovery_report_dir: recovery-reports

recovery_flush_backup: true
recovery_flush_options: {}
