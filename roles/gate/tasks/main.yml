---
- name: Read the stores, for as long as recovery_gate_wait allows
  outage.recovery.fleet: {role: gate, step: survey}

- name: Report # noqa: run-once[task] var-naming[no-role-prefix]
  outage.recovery.fleet: {role: gate, step: report}
  run_once: true
  register: recovery_report

- name: Stop every host if the gate is closed # noqa: run-once[task]
  ansible.builtin.fail:
    msg: "{{ recovery_report.summary }}"
  run_once: true
  when: not recovery_report.ok
