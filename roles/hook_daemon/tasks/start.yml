---
# A handler is forgotten when the run is killed. So the host records which files hookd was last started from, once it
# has proved healthy, and hookd is restarted whenever the files are others.

- name: Identify the files that hookd should be running from
  ansible.builtin.command:
    argv: >-
      {{ ['stat', '--format=%n %i %.Y', __hook_daemon_config, __hook_daemon_unit,
          __hook_daemon_code ~ '.ready', __hook_daemon_venv ~ '.ready'] }}
  register: __hook_daemon_files
  check_mode: false
  changed_when: false
  failed_when: __hook_daemon_files.rc != 0 and not __hook_daemon_check_mode

- name: Decide whether to restart
  ansible.builtin.set_fact:
    __hook_daemon_restart: >-
      {{ __hook_daemon_files.stdout != __hook_daemon_host.started
         or __hook_daemon_config_file is changed or __hook_daemon_unit_file is changed }}

- name: Hand the state directory to the account
  when: not __hook_daemon_host.state_dir_owned
  block:
    - name: Stop hookd, which may be writing there as another account
      ansible.builtin.systemd_service:
        name: hookd
        state: stopped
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
    - name: Enable hookd, and start or restart it
      ansible.builtin.systemd_service:
        name: hookd
        enabled: true
        state: "{{ 'restarted' if __hook_daemon_restart else 'started' }}"
        daemon_reload: "{{ __hook_daemon_restart }}"

    - name: Check hookd's health
      ansible.builtin.uri:
        url: http://{{ __hook_daemon_address }}/_hookd/health
        use_proxy: false
        timeout: 10
      register: __hook_daemon_health
      until: __hook_daemon_health is succeeded
      retries: 5
      delay: 1
      when: not __hook_daemon_check_mode
  rescue:
    - name: Read hookd's log
      ansible.builtin.command: journalctl --unit=hookd --lines=20 --no-pager --output=cat
      register: __hook_daemon_log
      changed_when: false

    - name: Fail, because hookd is not healthy
      ansible.builtin.fail:
        msg: |-
          hookd is not healthy, so this host may be refusing hooks. What it had stored is safe in {{ hook_daemon_state_dir }}.
          Correct the cause, or put the earlier variables back, and run this again.
          {{ ansible_failed_result.msg | default('') | trim }}
          The end of `journalctl -u hookd`:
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
