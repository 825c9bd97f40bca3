---
- name: Stop the socket, which would start hookd again
  ansible.builtin.systemd_service:
    name: hookd.socket
    state: stopped
    enabled: false
  when: __hook_daemon_host.socket_installed

- name: Stop hookd, once it has finished what is in flight
  ansible.builtin.systemd_service:
    name: hookd
    state: stopped
    enabled: false
  when: __hook_daemon_host.installed

- name: Keep the hooks that came while hookd was stopping
  when: hook_daemon_purge | bool and not __hook_daemon_check_mode
  block:
    - name: Look at the host again
      ansible.builtin.import_tasks: inspect.yml

    - name: Require that the purge still loses nothing
      ansible.builtin.assert:
        that: __hook_daemon_host.problems == []
        fail_msg: >-
          {{ __hook_daemon_host.problems | join(' ') }} hookd is stopped, and nothing was deleted.
          `systemctl start hookd` lets it deliver them.
        quiet: true

- name: Remove the units, the configuration and the code
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  diff: false
  loop: >-
    {{ [__hook_daemon_unit, __hook_daemon_socket, __hook_daemon_config | dirname]
       + __hook_daemon_host.contents | select('search', '[.]ready$') | list + [__hook_daemon_home] }}

- name: Make systemd forget the units
  ansible.builtin.systemd_service:
    daemon_reload: true

- name: Purge
  when: hook_daemon_purge | bool
  block:
    - name: Delete the state directory
      ansible.builtin.file:
        path: "{{ item }}"
        state: absent
      diff: false
      loop: "{{ __hook_daemon_host.to_purge }}"

    - name: Remove the account, if this role made it
      ansible.builtin.user:
        name: "{{ hook_daemon_user }}"
        state: absent
      when: __hook_daemon_host.user is not none and __hook_daemon_host.user.comment == __hook_daemon_user_comment
