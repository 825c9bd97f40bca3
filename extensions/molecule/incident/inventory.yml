---
all:
  vars:
    ansible_become: true
    hook_daemon_wheels: "{{ lookup('ansible.builtin.env', 'TEST_HOSTS_WHEELS') }}"
    hook_daemon_listen: 0.0.0.0:8086
    hook_daemon_token: hook-token-5c1e
    hook_daemon_routes:
      mine:
        path: /mine
        idempotent: true
        backoff_max: 2
        receiver: "{{ palace }}"
      notify:
        path: /notify
        idempotent: false
        backoff_max: 2
        receiver: {type: http, url: "http://controller:8087/notify"}

    palace: {type: palace, url: "http://controller:8085", api_key: palace-key-77d0}
    # The test starts the server, on a port of its choice.
    billing: {dsn: "{{ lookup('ansible.builtin.env', 'INCIDENT_DSN') }}", queues: [billing, urgent], canary: 2}

    recovery_hookd: /var/lib/hookd
    recovery_journals:
      - {path: /home/deploy/pending, receiver: "{{ palace }}"}
    recovery_databases:
      - "{{ billing | combine({'run_on': 'controller'}) }}"
  hosts:
    web1:
      # The only host with psycopg.
      recovery_databases: ["{{ billing }}"]
    web2:
      recovery_ledgers:
        - path: /var/lib/wake/state
          receiver: {type: http, url: "http://controller:8087/note"}
          service: wake
    web3:
