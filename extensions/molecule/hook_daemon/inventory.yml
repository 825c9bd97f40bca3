---
all:
  hosts:
    web1:
      hook_daemon_wheels: "{{ lookup('ansible.builtin.env', 'TEST_HOSTS_WHEELS') }}"
      hook_daemon_listen: 0.0.0.0:8086
      hook_daemon_token: first-token-7f3a
      hook_daemon_watchdog: 10
      hook_daemon_routes:
        events:
          path: /events
          idempotent: false
          receiver:
            type: http
            url: http://controller:8085/events
            secret_headers:
              Authorization: first-header-91c4
        facts:
          path: /facts
          idempotent: true
          backoff_max: 1
          receiver:
            type: http
            url: http://controller:8085/facts
        github:
          mode: webhook
          backoff_max: 1
          verify:
            scheme: github
            secret: first-secret-2e6b
          receiver:
            type: http
            url: http://controller:8085/github
