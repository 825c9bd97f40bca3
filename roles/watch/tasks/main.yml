---
- name: Require a name that fits a unit
  ansible.builtin.assert:
    that: watch_fleet is match('[A-Za-z0-9_-]{1,64}\Z')
    fail_msg: watch_fleet takes up to 64 letters, digits, hyphens and underscores.
    quiet: true

- name: Install or remove the timer
  ansible.builtin.include_tasks: "{{ watch_state }}.yml"
