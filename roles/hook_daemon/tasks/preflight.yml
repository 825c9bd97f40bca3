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

- name: Inspect the host
  ansible.builtin.command:
    argv: ["{{ hook_daemon_python }}", -I, "-", "{{ __hook_daemon_question | to_json }}"]
    stdin: "{{ lookup('ansible.builtin.file', role_path ~ '/files/inspect_host.py') }}"
    expand_argument_vars: false
  vars:
    __hook_daemon_question:
      state: "{{ hook_daemon_state }}"
      purge: "{{ hook_daemon_purge | bool }}"
      check_mode: "{{ __hook_daemon_check_mode }}"
      user: "{{ hook_daemon_user }}"
      user_comment: "{{ __hook_daemon_user_comment }}"
      state_dir: "{{ hook_daemon_state_dir }}"
      other_paths: "{{ __hook_daemon_other_paths }}"
      routes: "{{ hook_daemon_routes | list }}"
      home: "{{ __hook_daemon_home }}"
      config_dir: "{{ __hook_daemon_config | dirname }}"
      unit: "{{ __hook_daemon_unit }}"
      socket: "{{ __hook_daemon_socket }}"
      listen: "{{ hook_daemon_listen }}"
      started: "{{ __hook_daemon_started }}"
  register: __hook_daemon_inspection
  check_mode: false
  changed_when: false
  failed_when: false

- name: Require Python
  ansible.builtin.assert:
    that: __hook_daemon_inspection.rc | default(1) == 0
    fail_msg: >-
      Could not inspect the host with {{ hook_daemon_python }}. hook_daemon_python must name Python 3.9 or newer, and
      the play needs `become`. {{ __hook_daemon_inspection.stderr | default('') or __hook_daemon_inspection.msg | default('') }}
    quiet: true

- name: Keep what was found
  ansible.builtin.set_fact:
    __hook_daemon_host: "{{ __hook_daemon_inspection.stdout | from_json }}"

- name: Refuse what cannot work or would strand hooks
  ansible.builtin.assert:
    that: __hook_daemon_host.problems == []
    fail_msg: "{{ __hook_daemon_host.problems | join(' ') }} Nothing was changed."
    quiet: true

- name: Say what needs attention
  ansible.builtin.debug:
    msg: "{{ __hook_daemon_host.notes }}"
  when: __hook_daemon_host.notes != []
