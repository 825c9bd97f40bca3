---
- name: Inspect the host
  ansible.builtin.command:
    argv: ["{{ hook_daemon_python }}", -I, "-", "{{ __hook_daemon_question | to_json }}"]
    stdin: "{{ lookup('ansible.builtin.file', role_path ~ '/files/inspect_host.py') }}"
    expand_argument_vars: false
  vars:
    __hook_daemon_question:
      state: "{{ hook_daemon_state }}"
      purge: "{{ hook_daemon_purge | bool }}"
      purge_undelivered: "{{ hook_daemon_purge_undelivered | bool }}"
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
