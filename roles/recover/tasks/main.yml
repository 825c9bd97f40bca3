---
# Tags choose stores and never steps, so that no choice of tags holds a route without releasing it.
- name: Start with no store selected # noqa: run-once[task]
  ansible.builtin.set_fact:
    __recover_stores: []
  run_once: true
  tags: [always]

- name: Select journals # noqa: run-once[task]
  ansible.builtin.set_fact:
    __recover_stores: "{{ __recover_stores + ['journals'] }}"
  run_once: true
  tags: [journals, journal]

- name: Select ledgers # noqa: run-once[task]
  ansible.builtin.set_fact:
    __recover_stores: "{{ __recover_stores + ['ledgers'] }}"
  run_once: true
  tags: [ledgers, ledger]

- name: Select databases # noqa: run-once[task]
  ansible.builtin.set_fact:
    __recover_stores: "{{ __recover_stores + ['databases'] }}"
  run_once: true
  tags: [databases, pgmq]

- name: Select hookd # noqa: run-once[task]
  ansible.builtin.set_fact:
    __recover_stores: "{{ __recover_stores + ['hookd'] }}"
  run_once: true
  tags: [hookd]

- name: Recover the selected stores
  ansible.builtin.import_tasks: fleet.yml
  when: __recover_stores != []
  tags: [always]
