---
argument_specs:
  main:
    short_description: Install or remove hookd, the store-and-forward service for hooks
    description:
      - Installs hookd as the systemd units C(hookd.service) and C(hookd.socket), with its code and virtual
        environment in C(/opt/hookd) and its configuration in C(/etc/hookd/hookd.yml). The host needs systemd and Python 3.9 or newer, and the play
        needs C(become). No facts are needed.
      - The new code checks the new configuration before anything that the running daemon uses is replaced. If it
        refuses, the role fails and the daemon goes on as it was.
      - hookd is restarted only when its code, dependencies, configuration or unit changed, in this run or in one
        that was interrupted. It first finishes what is in flight. systemd holds the socket, so no connection is
        refused meanwhile, unless O(hook_daemon_listen) changed or the running hookd is of release 1.0.
      - The configuration can hold secrets, so only O(hook_daemon_user) can read it, and C(--diff) does not show it.
    author: The outage.recovery maintainers
    attributes:
      check_mode:
        description: Can predict what it would change, also on a host that has nothing yet.
        support: full
        details: The configuration is checked only where this version of hookd is installed already.
      diff_mode:
        description: Shows what it changes.
        support: partial
        details: The unit is shown, the configuration never.
    options:
      hook_daemon_state:
        description:
          - V(present) installs, enables and starts hookd.
          - V(absent) stops it and removes its unit, code and configuration. O(hook_daemon_state_dir) and the account
            stay, so that a later installation delivers what is still waiting.
        type: str
        choices: [present, absent]
        default: present
      hook_daemon_purge:
        description:
          - With O(hook_daemon_state=absent), also delete O(hook_daemon_state_dir), and the account if this role made it.
          - The role refuses while a route has hooks that wait or are in its quarantine.
          - A journal elsewhere, named by a route's C(journal), is never deleted.
        type: bool
        default: false
      hook_daemon_purge_undelivered:
        description: Let O(hook_daemon_purge) delete hooks that were never delivered.
        type: bool
        default: false
        version_added: 1.2.0
      hook_daemon_routes:
        description:
          - The routes by name. Required with O(hook_daemon_state=present). hookd checks them.
          - A route with a C(palace) receiver answers 200, as the palace daemon does, unless its C(reply) has another C(status).
          - A route has a C(receiver), and may have C(path), C(idempotent), C(rate), C(concurrency), C(max_bytes),
            C(backoff_max), C(dedupe_by), C(journal), C(reply), C(max_body_bytes), C(on_rejected), C(set_aside_after),
            C(stalled_after), C(include_project_mines), C(dedupe_for), C(dedupe_header) and C(dedupe_max_ids).
          - With C(mode) V(webhook) it passes on whole requests, and may have C(verify) and C(resign).
          - C(journal) names an existing journal directory to drain as well. The role makes it writable in the unit,
            and refuses if O(hook_daemon_user) may not write there. C(files) and C(ignore_files) choose among its files.
          - psycopg is installed only if a route has a C(pgmq) receiver.
          - Mark a value C(!unsafe) if it holds braces that Ansible must not expand.
        type: dict
        default: {}
      hook_daemon_listen:
        description: Address and port to listen on. Anything but loopback needs O(hook_daemon_token), unless every route
          has C(verify). A name is looked up when the role runs.
        type: str
        default: 127.0.0.1:8086
      hook_daemon_state_dir:
        description:
          - Where hookd keeps each route's journal and ledger. An absolute path, and a directory for hookd alone.
          - The default is C(recovery_hookd) if that is set, else V(/var/lib/hookd).
          - The role refuses to change it while the old directory holds undelivered hooks.
        type: str
      hook_daemon_token:
        description:
          - The secret that callers send as C(X-API-Key) or as a bearer token.
          - hookd requires one if it listens beyond loopback or holds a receiver's credentials. A route's C(verify)
            takes its place for that route.
        type: str
      hook_daemon_metrics_token:
        description:
          - The secret with which Prometheus reads C(/_hookd/metrics). It cannot send hooks.
          - The metrics and the details of C(/_hookd/health) need it or O(hook_daemon_token). They are open only if
            it is not set, hookd listens on loopback, and no route takes webhooks.
        type: str
        version_added: 1.2.0
      hook_daemon_passthrough:
        description: Base URL to which requests are proxied when their path is no route's.
        type: str
      hook_daemon_tls_cert:
        description:
          - Absolute path B(on the host) of a certificate chain in PEM. With it, hookd speaks only HTTPS.
          - O(hook_daemon_user) must be able to read it. hookd takes up a renewed one by itself.
        type: str
        version_added: 1.1.0
      hook_daemon_tls_key:
        description: Absolute path on the host of its key, without a passphrase. Leave it out if the certificate's file has the key.
        type: str
        version_added: 1.1.0
      hook_daemon_max_body_bytes:
        description: The largest request body on a route that sets no C(max_body_bytes). Left out, hookd's defaults hold.
        type: int
      hook_daemon_shutdown_timeout:
        description:
          - Seconds that hookd may take to finish what is in flight when it is stopped. It accepts hooks meanwhile.
          - By default it is just over the longest C(timeout) of a receiver. With less, a restart can leave a request uncertain.
        type: float
      hook_daemon_user:
        description:
          - The account that hookd and its C(command) receivers run as. To drain a user's journal, name that user.
          - A missing account is made as a system user. An existing one is used as it is.
          - When this changes, O(hook_daemon_state_dir) is handed to the new account while hookd is stopped.
        type: str
        default: hookd
      hook_daemon_writable_paths:
        description:
          - Existing absolute paths that C(command) receivers may write to. The rest of the file system is read-only,
            but for O(hook_daemon_state_dir), the routes' journals, and a private C(/tmp).
          - With any of these paths in C(/tmp) or C(/var/tmp), hookd shares those two with the host.
        type: list
        elements: str
        default: []
      hook_daemon_hardened:
        description:
          - Confine hookd and its C(command) receivers with systemd's sandbox.
          - Turn it off only for a command that must gain privileges, as C(sudo) does.
        type: bool
        default: true
      hook_daemon_watchdog:
        description: Seconds without a sign of life after which systemd kills and restarts hookd. V(0) turns that off.
        type: int
        default: 30
      hook_daemon_python:
        description:
          - The host's Python, 3.9 or newer, from which the virtual environment is made.
          - If it lacks C(ensurepip) and the host has apt, Debian's C(venv) package for it is installed.
        type: str
        default: /usr/bin/python3
      hook_daemon_wheels:
        description:
          - Absolute path of a directory of wheels B(on the controller). They are copied to the host, and pip uses no index.
          - Fill it with C(pip download) from the collection's C(hookd/requirements.txt), and for a C(pgmq) receiver
            with C(psycopg[binary]) too. Other wheels there give a new virtual environment and a restart.
          - Left out, pip on the host uses the index that it is configured for, once for each set of requirements.
        type: str
