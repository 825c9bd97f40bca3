---
- name: Require routes
  ansible.builtin.assert:
    that: hook_daemon_routes is mapping and (hook_daemon_routes | length > 0 or hook_daemon_state == 'absent')
    fail_msg: hook_daemon_routes must map at least one name to a route. See `ansible-doc -t role outage.recovery.hook_daemon`.
    quiet: true

- name: Require a list of writable paths
  ansible.builtin.assert:
    that: hook_daemon_writable_paths is sequence and hook_daemon_writable_paths is not string
    fail_msg: hook_daemon_writable_paths must be a list, even of one path.
    quiet: true

# ansible_check_mode knows of --check, but not of `check_mode: true` on a play or a block.
- name: Find out whether this is check mode
  ansible.builtin.command: /bin/true
  register: __hook_daemon_trial
  changed_when: false

- name: Look at the host
  ansible.builtin.import_tasks: inspect.yml

- name: Refuse what cannot work or would strand hooks
  ansible.builtin.assert:
    that: __hook_daemon_host.problems == []
    fail_msg: "{{ __hook_daemon_host.problems | join(' ') }} Nothing was changed."
    quiet: true

- name: Say what needs attention
  ansible.builtin.debug:
    msg: "{{ __hook_daemon_host.notes }}"
  when: __hook_daemon_host.notes != []
