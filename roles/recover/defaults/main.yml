---
# meta/argument_specs.yml describes these.
recovery_journals: []
recovery_ledgers: []
recovery_databases: []
recovery_brokers: []
recovery_report_dir: recovery-reports

recovery_resolve: []
recovery_health_urls: []
recovery_health_timeout: 120
recovery_drain_timeout: 300
