---
- name: Destroy the test hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Remove every host of this sandbox
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.hosts, destroy]
      register: removed
      changed_when: removed.stdout != ''
