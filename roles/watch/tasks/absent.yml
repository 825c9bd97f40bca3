---
- name: Find the timer
  ansible.builtin.stat:
    path: /etc/systemd/system/{{ __watch_unit }}.timer
  register: __watch_timer

- name: Stop the timer, and a survey that is running
  ansible.builtin.systemd_service:
    name: "{{ __watch_unit }}.{{ item }}"
    state: stopped
    enabled: "{{ false if item == 'timer' else omit }}"
  loop: [timer, service]
  when: __watch_timer.stat.exists

- name: Remove the units, and the metrics that would go stale
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - /etc/systemd/system/{{ __watch_unit }}.timer
    - /etc/systemd/system/{{ __watch_unit }}.service
    - "{{ watch_metrics_dir }}/{{ watch_fleet }}.survey.prom"

- name: Make systemd forget the units
  ansible.builtin.systemd_service:
    daemon_reload: true

- name: Make it forget that the last survey failed, or was stopped
  ansible.builtin.command:
    # As a pattern, the name need not match anything.
    argv: [systemctl, reset-failed, "{{ __watch_unit }}.servic[e]"]
  changed_when: false
