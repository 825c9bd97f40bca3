---
- name: Read the stores
  outage.recovery.fleet: {role: recover, step: survey, stores: "{{ __recover_selected.stores | default([]) }}"}
  # The host stays in the play, so that the report has it as unknown. The last task fails it.
  ignore_unreachable: true

- name: Choose the host that goes first # noqa: run-once[task]
  outage.recovery.fleet: {role: recover, step: choose_first}
  run_once: true
  register: __recover_first

- name: Recover the first host
  ansible.builtin.include_tasks: {file: host.yml, apply: {tags: [always]}}
  when: inventory_hostname in __recover_first.hosts | default([])

- name: Choose the others, unless the first host failed # noqa: run-once[task]
  outage.recovery.fleet: {role: recover, step: choose_rest}
  run_once: true
  register: __recover_rest

- name: Recover the others
  ansible.builtin.include_tasks: {file: host.yml, apply: {tags: [always]}}
  when: inventory_hostname in __recover_rest.hosts | default([])

- name: See what has become of the replayed jobs
  outage.recovery.fleet: {role: recover, step: follow_up}

- name: Read the stores again
  outage.recovery.fleet: {role: recover, step: survey_again}

- name: Report # noqa: run-once[task] var-naming[no-role-prefix]
  outage.recovery.fleet: {role: recover, step: report}
  run_once: true
  register: recovery_report

- name: Publish the verdict # noqa: run-once[task]
  ansible.builtin.set_stats: {data: "{{ recovery_report.stats }}", aggregate: false}
  run_once: true
  when: recovery_report.stats is defined

- name: Fail where something is left unresolved
  outage.recovery.fleet: {role: recover, step: fail}
  when: recovery_report is not defined or inventory_hostname in recovery_report.failures
