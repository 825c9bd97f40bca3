---
# A handler is forgotten when the run is killed. So the host records which files hookd was last started from, once it
# has proved healthy, and hookd is restarted whenever the files are others.

- name: Identify the files that hookd should be running from
  ansible.builtin.command:
    argv: >-
      {{ ['stat', '--format=%n %i %.Y', __hook_daemon_socket, __hook_daemon_config, __hook_daemon_unit,
          __hook_daemon_code ~ '.ready', __hook_daemon_venv ~ '.ready'] }}
  register: __hook_daemon_files
  check_mode: false
  changed_when: false
  failed_when: __hook_daemon_files.rc != 0 and not __hook_daemon_check_mode

- name: Decide whether to restart
  ansible.builtin.set_fact:
    __hook_daemon_restart: >-
      {{ __hook_daemon_files.stdout != __hook_daemon_host.started
         or __hook_daemon_config_file is changed or __hook_daemon_unit_file is changed or __hook_daemon_socket_file is changed }}
    __hook_daemon_new_socket: "{{ __hook_daemon_files.stdout_lines[:1] != __hook_daemon_host.started.splitlines()[:1] }}"

- name: Hand the state directory to the account
  when: not __hook_daemon_host.state_dir_owned
  block:
    # The socket stays. If it starts hookd again, that is as the new account, which waits until the directory is its own.
    - name: Stop hookd, which may be writing there as another account
      ansible.builtin.systemd_service:
        name: hookd
        state: stopped
        daemon_reload: true
      when: __hook_daemon_host.installed

    - name: Close the state directory to others
      ansible.builtin.file:
        path: "{{ hook_daemon_state_dir }}"
        state: directory
        mode: "0700"

    # chown follows no link inside, and does the directory itself last, so an interrupted one is run again.
    - name: Change the owner of the state directory
      ansible.builtin.command:
        argv: [chown, --recursive, "{{ hook_daemon_user }}:", "{{ hook_daemon_state_dir }}/"]
      changed_when: true

- name: Report the restart in check mode
  ansible.builtin.debug:
    msg: hookd would be {{ 'restarted' if __hook_daemon_host.installed else 'started' }}.
  changed_when: true
  when: __hook_daemon_check_mode and __hook_daemon_restart

- name: Run hookd
  when: not (__hook_daemon_check_mode and __hook_daemon_restart)
  block:
    - name: Enable the socket
      ansible.builtin.systemd_service:
        name: hookd.socket
        enabled: true
        daemon_reload: "{{ __hook_daemon_restart }}"

    # In one transaction, so that the socket is opened the moment that a hookd which held the port itself has ended.
    - name: Open the new socket  # noqa: command-instead-of-module
      ansible.builtin.command: systemctl restart hookd.socket hookd.service
      changed_when: true
      when: __hook_daemon_new_socket

    - name: Enable hookd, and start or restart it
      ansible.builtin.systemd_service:
        name: hookd
        enabled: true
        state: "{{ 'restarted' if __hook_daemon_restart and not __hook_daemon_new_socket else 'started' }}"

    - name: Check hookd's health
      ansible.builtin.uri:
        url: "{{ 'https' if hook_daemon_tls_cert else 'http' }}://{{ __hook_daemon_address }}/_hookd/health"
        validate_certs: false  # The certificate is for the name that senders use. Nothing secret is sent.
        use_proxy: false
        timeout: 10
      register: __hook_daemon_health
      until: __hook_daemon_health is succeeded
      retries: 5
      delay: 1
      when: not __hook_daemon_check_mode
  rescue:
    - name: Read hookd's log
      ansible.builtin.command: journalctl --unit=hookd --unit=hookd.socket --lines=20 --no-pager --output=cat
      register: __hook_daemon_log
      changed_when: false

    - name: Fail, because hookd is not healthy
      ansible.builtin.fail:
        msg: |-
          hookd is not healthy, so this host may be refusing hooks. What it had stored is safe in {{ hook_daemon_state_dir }}.
          Correct the cause, or put the earlier variables back, and run this again.
          {{ ansible_failed_result.msg | default('') | trim }}
          {{ __hook_daemon_host.bind_problems | join(' ') }}
          The end of `journalctl -u hookd -u hookd.socket`:
          {{ __hook_daemon_log.stdout | default('') }}

- name: Record which files hookd is running from
  ansible.builtin.copy:
    content: "{{ __hook_daemon_files.stdout }}"
    dest: "{{ __hook_daemon_started }}"
    mode: "0644"
  diff: false
  when: __hook_daemon_restart and not __hook_daemon_check_mode

- name: Remove earlier code and dependencies
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  diff: false
  loop: "{{ __hook_daemon_host.contents }}"
  when: item | regex_replace('[.]ready$', '') not in __hook_daemon_release
