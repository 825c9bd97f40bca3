---
# Install hookd on every host that sets hook_daemon_routes, or remove it where hook_daemon_state is absent.
# The variables: ansible-doc -t role outage.recovery.hook_daemon

- name: Find the hosts that configure hookd
  hosts: all
  gather_facts: false
  tasks:
    - name: Group them
      ansible.builtin.group_by:
        key: __hook_daemon_hosts
      changed_when: false
      when: hook_daemon_routes is defined or hook_daemon_state is defined

    - name: Require at least one # noqa: run-once[task]
      ansible.builtin.assert:
        that: groups['__hook_daemon_hosts'] is defined
        fail_msg: None of these hosts sets hook_daemon_routes or hook_daemon_state, so there is nothing to do.
        quiet: true
      run_once: true

- name: Install or remove hookd
  hosts: __hook_daemon_hosts
  # A change that stops hookd from starting then costs one host, and not the fleet.
  serial: [1, 100%]
  become: true
  gather_facts: false
  roles:
    - outage.recovery.hook_daemon
