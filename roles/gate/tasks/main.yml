---
- name: Read the stores, for as long as recovery_gate_wait allows
  outage.recovery.fleet: {role: gate, step: survey}
  # The host stays in the play, so that the report has it as unknown. The last task fails it.
  ignore_unreachable: true

- name: Report # noqa: run-once[task] var-naming[no-role-prefix]
  outage.recovery.fleet: {role: gate, step: report}
  run_once: true
  register: recovery_report

- name: Publish the verdict # noqa: run-once[task]
  ansible.builtin.set_stats: {data: "{{ recovery_report.stats }}", aggregate: false}
  run_once: true
  when: recovery_report.stats is defined

- name: Stop every host if the gate is closed
  outage.recovery.fleet: {role: gate, step: fail}
  when: recovery_report is not defined or not recovery_report.ok
