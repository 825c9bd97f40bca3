---
- name: Install the code and its dependencies beside what is running
  ansible.builtin.import_tasks: install.yml

- name: Switch to them
  ansible.builtin.import_tasks: configure.yml

- name: Start hookd
  ansible.builtin.import_tasks: start.yml
