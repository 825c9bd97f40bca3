---
- name: Read the queues
  outage.recovery.fleet: {role: flush, step: survey}
  # The host stays in the play, so that the report has it as unknown. The last task fails it.
  ignore_unreachable: true

- name: Choose one host for each store # noqa: run-once[task]
  outage.recovery.fleet: {role: flush, step: choose_workers}
  run_once: true
  register: __flush_workers

- name: Flush, or undo a flush
  outage.recovery.fleet: {role: flush, step: work}
  when: inventory_hostname in __flush_workers.hosts | default([])

- name: Read the queues again
  outage.recovery.fleet: {role: flush, step: survey_again}

- name: Report # noqa: run-once[task] var-naming[no-role-prefix]
  outage.recovery.fleet: {role: flush, step: report}
  run_once: true
  register: recovery_report

- name: Publish the verdict # noqa: run-once[task]
  ansible.builtin.set_stats: {data: "{{ recovery_report.stats }}", aggregate: false}
  run_once: true
  when: recovery_report.stats is defined

- name: Fail where something went wrong or is unknown
  outage.recovery.fleet: {role: flush, step: fail}
  when: recovery_report is not defined or inventory_hostname in recovery_report.failures
