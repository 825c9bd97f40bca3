---
- name: Read the stores
  outage.recovery.fleet: {role: survey, step: survey}

- name: Report # noqa: run-once[task] var-naming[no-role-prefix]
  outage.recovery.fleet: {role: survey, step: report}
  run_once: true
  register: recovery_report

- name: Fail where something is unknown
  ansible.builtin.fail:
    msg: "{{ recovery_report.failures[inventory_hostname] }}"
  when: inventory_hostname in recovery_report.failures
