---
# `validate` does not run in check mode, and a dry run must not pass a configuration that the real run refuses.
- name: Check the configuration in check mode
  when: __hook_daemon_check_mode and __hook_daemon_release is subset(__hook_daemon_host.ready)
  block:
    - name: Show the configuration to hookd
      ansible.builtin.command:
        cmd: "{{ __hook_daemon_command }} --check --config /dev/stdin"
        chdir: "{{ __hook_daemon_code }}"
        stdin: "{{ lookup('ansible.builtin.template', 'hookd.yml.j2') }}"
      register: __hook_daemon_verdict
      no_log: true
      check_mode: false
      changed_when: false
      failed_when: false

    - name: Require that hookd accepts it
      ansible.builtin.assert:
        that: __hook_daemon_verdict.rc == 0
        fail_msg: "hookd would refuse this configuration: {{ __hook_daemon_verdict.stderr }}"
        quiet: true

# The account owns the file because its group may have other members. The unit makes it read-only to hookd.
- name: Write the configuration, if hookd accepts it
  ansible.builtin.template:
    src: hookd.yml.j2
    dest: "{{ __hook_daemon_config }}"
    owner: "{{ omit if __hook_daemon_check_mode and __hook_daemon_host.user is none else hook_daemon_user }}"
    group: root
    mode: "0400"
    validate: >-
      env --chdir={{ __hook_daemon_code }} {{ __hook_daemon_command }} --check --user {{ hook_daemon_user | quote }} --config %s
  diff: false
  register: __hook_daemon_config_file

- name: Create the state directory
  ansible.builtin.file:
    path: "{{ hook_daemon_state_dir }}"
    state: directory
    mode: "0755"
  # Parents get this mode too, and the account must be able to pass through them. start.yml closes the directory itself.
  when: not __hook_daemon_host.state_dir_exists

- name: Write the unit of the socket
  ansible.builtin.template:
    src: hookd.socket.j2
    dest: "{{ __hook_daemon_socket }}"
    owner: root
    group: root
    mode: "0644"
  register: __hook_daemon_socket_file

- name: Write the unit
  ansible.builtin.template:
    src: hookd.service.j2
    dest: "{{ __hook_daemon_unit }}"
    owner: root
    group: root
    mode: "0644"
  register: __hook_daemon_unit_file
