---
# meta/argument_specs.yml describes these.
watch_state: present
watch_fleet: main
watch_interval: 5m
watch_timeout: 15m
watch_keep_days: 7
watch_command: ansible-playbook
watch_arguments: []
watch_environment: {}
watch_report_dir: /var/lib/outage-recovery/{{ watch_fleet }}
# Apart from the reports, where the commands that they advise would leave metrics that go stale.
watch_metrics_dir: "{{ watch_report_dir }}/metrics"
watch_directory: "{{ watch_inventory | default('') | dirname }}"
