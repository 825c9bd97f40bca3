---
# Tags choose stores and never steps, so that no choice of tags pauses a store without releasing it.
- name: See which kinds of store the tags select # noqa: run-once[task]
  outage.recovery.fleet: {role: recover, step: select_kinds}
  run_once: true
  register: __recover_selected
  tags: [always]

- name: Recover the selected stores
  ansible.builtin.import_tasks: fleet.yml
  # What is not defined was skipped by --start-at-task, which the first step that runs refuses.
  when: __recover_selected is not defined or __recover_selected.stores != []
  tags: [always]
