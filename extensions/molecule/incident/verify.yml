---
- name: Work the incident
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stage the outage, recover, and count at the receivers
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, --capture=no, --tb=short, --timeout=900, "{{ playbook_dir }}"]
      register: tests
      changed_when: true

    - name: Show the course of the incident
      ansible.builtin.debug:
        msg: "{{ tests.stdout }}"
