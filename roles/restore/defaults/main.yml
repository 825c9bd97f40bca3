---
# meta/argument_specs.yml describes these.
recovery_journals: []
recovery_ledgers: []
recovery_databases: []
recovery_brokers: []
recovery_report_dir: recovery-reports
