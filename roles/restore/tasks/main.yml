---
- name: Find the backup
  outage.recovery.fleet: {role: restore, step: survey}
  # The host stays in the play, so that the report has it as unknown. The last task fails it.
  ignore_unreachable: true

- name: Choose one host for each store # noqa: run-once[task]
  outage.recovery.fleet: {role: restore, step: choose_workers}
  run_once: true
  register: __restore_workers

- name: Restore the backup, or discard it
  outage.recovery.fleet: {role: restore, step: work}
  when: inventory_hostname in __restore_workers.hosts | default([])

- name: Report # noqa: run-once[task] var-naming[no-role-prefix]
  outage.recovery.fleet: {role: restore, step: report}
  run_once: true
  register: recovery_report

- name: Publish the verdict # noqa: run-once[task]
  ansible.builtin.set_stats: {data: "{{ recovery_report.stats }}", aggregate: false}
  run_once: true
  when: recovery_report.stats is defined

- name: Fail where something went wrong or is unknown
  outage.recovery.fleet: {role: restore, step: fail}
  when: recovery_report is not defined or inventory_hostname in recovery_report.failures
