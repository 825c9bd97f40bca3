---
- name: Look before changing anything
  ansible.builtin.import_tasks: preflight.yml

- name: Make the report directory
  ansible.builtin.command:
    # Unlike the module `file`, this gives the user the last directory only.
    argv: [install, --directory, "--owner={{ watch_user }}", --mode=755, "{{ watch_report_dir }}"]
    expand_argument_vars: false
  when: not __watch_reports.stat.exists
  changed_when: true

- name: Write the units
  ansible.builtin.template:
    src: watch.{{ item }}.j2
    dest: /etc/systemd/system/{{ __watch_unit }}.{{ item }}
    mode: "644"
  loop: [service, timer]
  register: __watch_units

- name: Start the timer, which runs the first survey at once
  ansible.builtin.systemd_service:
    name: "{{ __watch_unit }}.timer"
    state: "{{ 'restarted' if __watch_units is changed else 'started' }}"
    enabled: true
    daemon_reload: true
  # Check mode has not written the unit, so systemd may not know it.
  when: not (ansible_check_mode and __watch_units is changed)
