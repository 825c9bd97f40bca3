---
- name: Look before changing anything
  ansible.builtin.import_tasks: preflight.yml

- name: Install or remove hookd
  ansible.builtin.include_tasks: "{{ hook_daemon_state }}.yml"
