---
- name: Try check mode on a bare host
  hosts: all
  become: true
  gather_facts: false
  vars:
    list_files: find /etc /opt /var/lib -xdev -not -path '/var/lib/sudo*' -printf '%p %T@ %u %m\n'
  tasks:
    - name: List the files before
      ansible.builtin.command: "{{ list_files }}"
      register: before
      changed_when: false

    - name: Run the role in check mode
      check_mode: true
      diff: true
      block:
        - name: Import the role
          ansible.builtin.import_role:
            name: outage.recovery.hook_daemon

    - name: List the files after
      ansible.builtin.command: "{{ list_files }}"
      register: after
      changed_when: false

    - name: Require that it changed nothing
      ansible.builtin.assert:
        that: before.stdout_lines | symmetric_difference(after.stdout_lines) == []
        fail_msg: "{{ before.stdout_lines | symmetric_difference(after.stdout_lines) }}"
