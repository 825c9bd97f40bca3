---
- name: Read the databases
  outage.recovery.fleet: {role: flush, step: survey, stores: [databases]}

- name: Choose one host for each database # noqa: run-once[task]
  outage.recovery.fleet: {role: flush, step: choose_flushers}
  run_once: true
  register: __flush_flushers

- name: Flush, or undo a flush
  outage.recovery.fleet: {role: flush, step: flush}
  when: inventory_hostname in __flush_flushers.hosts

- name: Read the databases again
  outage.recovery.fleet: {role: flush, step: survey_again}

- name: Report # noqa: run-once[task] var-naming[no-role-prefix]
  outage.recovery.fleet: {role: flush, step: report}
  run_once: true
  register: recovery_report

- name: Fail where something went wrong or is unknown
  ansible.builtin.fail:
    msg: "{{ recovery_report.failures[inventory_hostname] }}"
  when: inventory_hostname in recovery_report.failures
