---
- name: Verify the role
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Run the scenario's tests, which change the host and run the playbook again
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, pytest, --verbose, --exitfirst, --durations=5, "{{ playbook_dir }}"]
      register: tests
      changed_when: true

    - name: Show what passed
      ansible.builtin.debug:
        msg: "{{ tests.stdout }}"
