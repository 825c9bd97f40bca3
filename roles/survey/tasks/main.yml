---
- name: Read the stores
  outage.recovery.fleet: {role: survey, step: survey}
  # The host stays in the play, so that the report has it as unknown. The last task fails it.
  ignore_unreachable: true

- name: Report # noqa: run-once[task] var-naming[no-role-prefix]
  outage.recovery.fleet: {role: survey, step: report}
  run_once: true
  register: recovery_report

- name: Publish the verdict # noqa: run-once[task]
  ansible.builtin.set_stats: {data: "{{ recovery_report.stats }}", aggregate: false}
  run_once: true
  when: recovery_report.stats is defined

- name: Fail where something is unknown
  outage.recovery.fleet: {role: survey, step: fail}
  when: recovery_report is not defined or inventory_hostname in recovery_report.failures
