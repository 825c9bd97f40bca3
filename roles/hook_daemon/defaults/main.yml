---
# meta/argument_specs.yml describes these. What is null is left out of the configuration, so hookd's default holds.
hook_daemon_state: present
hook_daemon_purge: false
hook_daemon_purge_undelivered: false

hook_daemon_routes: {}
hook_daemon_listen: 127.0.0.1:8086
hook_daemon_state_dir: "{{ recovery_hookd | default('/var/lib/hookd') }}"
hook_daemon_token: null
hook_daemon_metrics_token: null
hook_daemon_passthrough: null
hook_daemon_tls_cert: null
hook_daemon_tls_key: null
hook_daemon_max_body_bytes: null
hook_daemon_shutdown_timeout: null

hook_daemon_user: hookd
hook_daemon_writable_paths: []
hook_daemon_hardened: true
hook_daemon_watchdog: 30

hook_daemon_python: /usr/bin/python3
hook_daemon_wheels: null
