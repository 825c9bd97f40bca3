---
- name: Install hookd
  ansible.builtin.import_playbook: outage.recovery.install_hook_daemon
