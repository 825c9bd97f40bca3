---
# Run the survey from a systemd timer on every host that sets watch_inventory, or stop that where watch_state is absent.
# The variables: ansible-doc -t role outage.recovery.watch

- name: Find the hosts that watch a fleet
  hosts: all
  gather_facts: false
  tasks:
    - name: Group them
      ansible.builtin.group_by:
        key: __watch_hosts
      changed_when: false
      when: watch_inventory is defined or watch_state is defined

    - name: Require at least one # noqa: run-once[task]
      ansible.builtin.assert:
        that: groups['__watch_hosts'] is defined
        fail_msg: None of these hosts sets watch_inventory or watch_state, so there is nothing to do.
        quiet: true
      run_once: true

- name: Install or remove the timer
  hosts: __watch_hosts
  become: true
  gather_facts: false
  roles:
    - outage.recovery.watch
