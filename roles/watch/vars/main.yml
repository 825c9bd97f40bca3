---
__watch_unit: outage-recovery-watch-{{ watch_fleet }}
__watch_variables:
  recovery_fleet: "{{ watch_fleet }}"
  recovery_report_dir: "{{ watch_report_dir }}"
  recovery_metrics_dir: "{{ watch_metrics_dir }}"
# The same words for the unit and for the trial before it is installed. Ansible refuses a locale that is not UTF-8.
__watch_survey: >-
  {{ ['/usr/bin/env', '--chdir=' ~ watch_directory, 'LC_ALL=C.UTF-8'] + watch_environment.items() | map('join', '=') | list
     + [watch_command, '--inventory', watch_inventory, 'outage.recovery.survey'] + watch_arguments | map('string') | list
     + ['--extra-vars', __watch_variables | to_json] }}
# Only the survey's: the reports of a recover are the record of an incident.
__watch_prune:
  - /usr/bin/find
  - "{{ watch_report_dir }}/history"
  - -maxdepth
  - "1"
  - -type
  - f
  - -name
  - "????????T??????Z-survey.*"
  - -mmin
  - "+{{ watch_keep_days | int * 24 * 60 }}"
  - -delete
