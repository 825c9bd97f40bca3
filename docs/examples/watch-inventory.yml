---
# ops1 surveys the fleet every five minutes, and says in a chat when something changes. See docs/monitoring.md.
all:
  vars:
    # The variable is in a vaulted file of group_vars.
    recovery_notify: {type: http, secret_url: "{{ vault_chat_webhook }}"}
  children:
    web:
      hosts:
        web1:
        web2:
      vars:
        recovery_journals:
          - path: /home/app/.mempalace/pending
  hosts:
    ops1:
      # This file, as it is checked out on ops1.
      watch_inventory: /srv/ops/inventory.yml
      watch_user: ops
      watch_arguments: [--vault-password-file, /home/ops/.vault-password]
      watch_metrics_dir: /var/lib/prometheus/node-exporter
