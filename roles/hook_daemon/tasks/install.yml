---
# A directory here counts only once its `.ready` file exists, so one that a killed run left half made is made again.
# The unit names the two that it runs from, so nothing in this file touches the running daemon.

- name: Pack the code and the wheels on the controller
  ansible.builtin.set_fact:
    __hook_daemon_bundle: "{{ lookup('ansible.builtin.pipe', __hook_daemon_pack | map('quote') | join(' ')) | from_json }}"
  vars:
    __hook_daemon_pack:
      - "{{ ansible_playbook_python }}"
      - "{{ role_path }}/files/pack.py"
      - "{{ lookup('ansible.builtin.config', 'DEFAULT_LOCAL_TMP') }}"
      - "{{ {'wheels': hook_daemon_wheels, 'psycopg': __hook_daemon_needs_psycopg} | to_json }}"

- name: Require wheels where a directory of them is named
  ansible.builtin.assert:
    that: hook_daemon_wheels is none or __hook_daemon_bundle.wheels is not none
    fail_msg: >-
      hook_daemon_wheels is '{{ hook_daemon_wheels }}', which is not the absolute path of a directory with *.whl files
      on the controller. Fill one with `pip download`, or leave the variable out to use an index. Nothing was changed.
    quiet: true

- name: Create the account
  ansible.builtin.user:
    name: "{{ hook_daemon_user }}"
    comment: "{{ __hook_daemon_user_comment }}"
    system: true
    home: /nonexistent
    create_home: false
    shell: /usr/sbin/nologin
  when: __hook_daemon_host.user is none

- name: Create the directories for code and configuration
  ansible.builtin.file:
    path: "{{ item }}"
    state: directory
    owner: root
    group: root
    mode: "0755"
  loop: ["{{ __hook_daemon_home }}", "{{ __hook_daemon_config | dirname }}"]

- name: Install the code
  when: __hook_daemon_code not in __hook_daemon_host.ready
  block:
    - name: Copy the code
      ansible.builtin.copy:
        src: "{{ __hook_daemon_bundle.code.archive }}"
        dest: "{{ __hook_daemon_code }}.zip"
        mode: "0600"
      diff: false

    - name: Unpack the code
      ansible.builtin.shell: |
        set -e
        umask 022
        rm -rf {{ __hook_daemon_code }}
        {{ hook_daemon_python | quote }} -I -m zipfile -e {{ __hook_daemon_code }}.zip {{ __hook_daemon_code }}
        {{ hook_daemon_python | quote }} -I -m compileall -q {{ __hook_daemon_code }}
        rm {{ __hook_daemon_code }}.zip
        sync -f {{ __hook_daemon_code }}
        touch {{ __hook_daemon_code }}.ready
      changed_when: true

- name: Install the dependencies
  when: __hook_daemon_venv not in __hook_daemon_host.ready
  block:
    - name: Install Python's venv package
      ansible.builtin.apt:
        name: "{{ __hook_daemon_host.venv_package }}"
        update_cache: true
        install_recommends: false
      # In check mode apt's lists may be empty, and are not updated.
      when: __hook_daemon_host.venv_package is not none and not __hook_daemon_check_mode

    - name: Copy the wheels
      ansible.builtin.copy:
        src: "{{ __hook_daemon_bundle.wheels.archive }}"
        dest: "{{ __hook_daemon_venv }}.zip"
        mode: "0600"
      diff: false
      when: hook_daemon_wheels is not none

    - name: Make the virtual environment
      ansible.builtin.shell: |
        set -e
        umask 022
        {{ hook_daemon_python | quote }} -I -m venv --clear {{ __hook_daemon_venv }}
        cd {{ __hook_daemon_venv }}
        {% if hook_daemon_wheels is not none %}
        bin/python -m zipfile -e {{ __hook_daemon_venv }}.zip wheels
        export PIP_NO_INDEX=1 PIP_FIND_LINKS=wheels
        {% endif %}
        bin/python -m pip install --quiet --no-input --no-cache-dir --disable-pip-version-check \
          {{ __hook_daemon_bundle.requirements | map('quote') | join(' ') }}
        rm -rf wheels {{ __hook_daemon_venv }}.zip
        sync -f .
        touch {{ __hook_daemon_venv }}.ready
      changed_when: true
