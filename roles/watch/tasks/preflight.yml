---
- name: Require an inventory and a user
  ansible.builtin.assert:
    that: watch_inventory | default('', true) != '' and watch_user | default('', true) is match('[\w.@-]+\Z')
    fail_msg: Set watch_inventory to the inventory's path on this machine, and watch_user to the user who runs the survey.
    quiet: true

- name: Require plain absolute paths
  ansible.builtin.assert:
    # The survey would take a brace in its variables for a template.
    that: "[watch_inventory, watch_directory, watch_report_dir, watch_metrics_dir] | reject('match', '/[^{]*$') | list == []"
    fail_msg: watch_inventory, watch_directory, watch_report_dir and watch_metrics_dir must be absolute paths without braces.
    quiet: true

- name: Require times and lists that make sense
  ansible.builtin.assert:
    that:
      - "[watch_interval, watch_timeout] | map('string') | reject('match', '[1-9][0-9]*[smhd]?\\Z') | list == []"
      - watch_keep_days | int > 0
      - watch_arguments is not string and watch_environment is mapping
    fail_msg: >-
      watch_interval and watch_timeout are spans such as 90s, 5m or 1h, watch_keep_days is 1 or more, watch_arguments is a
      list, and watch_environment a mapping.
    quiet: true

- name: Find the report directory
  ansible.builtin.stat:
    path: "{{ watch_report_dir }}"
    follow: true
  register: __watch_reports

- name: Try the survey as its user, without running it
  ansible.builtin.command:
    argv: "{{ ['runuser', '--user', watch_user | string, '--', '/bin/sh', '-ec', __watch_trial, 'sh'] + __watch_survey }}"
    expand_argument_vars: false
  vars:
    __watch_existing: >-
      {{ [watch_metrics_dir] | reject('in', [watch_report_dir, watch_report_dir ~ '/metrics']) | list
         + ([watch_report_dir] if __watch_reports.stat.exists else []) }}
    __watch_trial: |
      refuse() { echo "$(id -un) $1 Nothing was changed." >&2; exit 1; }
      inventory={{ watch_inventory | quote }}
      test -r "$inventory" || refuse "cannot read $inventory. Correct watch_inventory, or its owner and mode."
      for directory in {{ __watch_existing | map('quote') | join(' ') }}; do
          test -d "$directory" && test -w "$directory" || refuse "cannot write into $directory. Make it, or change its group and mode."
      done
      ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=true "$@" --list-hosts > /dev/null \
          || refuse "cannot run the survey; see above. Check the inventory, watch_command, and that this user has the collection."
  check_mode: false
  changed_when: false
  failed_when: false
  register: __watch_tried

- name: Require that the user can run the survey, and write its files
  ansible.builtin.assert:
    that: __watch_tried.rc == 0
    fail_msg: "{{ __watch_tried.stderr | default('', true) or __watch_tried.msg | default('') }}"
    quiet: true
