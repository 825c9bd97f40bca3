---
- name: Create the test hosts
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Boot every host of the scenario's inventory
      ansible.builtin.command:
        argv: "{{ [ansible_playbook_python, '-m', 'tests.hosts', 'create'] + groups['all'] | difference(['localhost']) | sort }}"
      register: booted
      changed_when: booted.stdout != ''
