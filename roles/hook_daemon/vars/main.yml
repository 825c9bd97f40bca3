---
__hook_daemon_home: /opt/hookd
__hook_daemon_config: /etc/hookd/hookd.yml
__hook_daemon_unit: /etc/systemd/system/hookd.service
__hook_daemon_socket: /etc/systemd/system/hookd.socket
# Which files the running daemon was started from. See tasks/start.yml.
__hook_daemon_started: "{{ __hook_daemon_home }}/started"
# Tells an account that this role made from one that it must never remove.
__hook_daemon_user_comment: hookd service account
__hook_daemon_check_mode: "{{ __hook_daemon_trial is skipped }}"

# Code and dependencies are named after their content and never changed in place. See tasks/install.yml.
__hook_daemon_code: "{{ __hook_daemon_home }}/code-{{ __hook_daemon_bundle.code.id }}"
__hook_daemon_venv: >-
  {{ __hook_daemon_home }}/venv-{{ ((__hook_daemon_bundle.dependencies_id ~ __hook_daemon_host.python) | hash('sha256'))[:16] }}
__hook_daemon_release: ["{{ __hook_daemon_code }}", "{{ __hook_daemon_venv }}"]
# To be run in __hook_daemon_code, which is how Python finds the package.
__hook_daemon_command: "{{ __hook_daemon_venv }}/bin/python -m ansible_collections.outage.recovery.hookd"

# A route that makes no sense is passed over here, and hookd's own check names the key.
__hook_daemon_route_list: "{{ hook_daemon_routes.values() | select('mapping') | list }}"
__hook_daemon_needs_psycopg: >-
  {{ 'pgmq' in __hook_daemon_route_list | selectattr('receiver.type', 'defined') | map(attribute='receiver.type') }}
__hook_daemon_other_paths: >-
  {{ __hook_daemon_route_list | selectattr('journal', 'defined') | map(attribute='journal') | select('string') | list
     + hook_daemon_writable_paths }}

__hook_daemon_address: >-
  {{ __hook_daemon_host.addresses[0] | regex_replace('^0[.]0[.]0[.]0:', '127.0.0.1:') | replace('[::]:', '[::1]:') }}
