---
argument_specs:
  main:
    short_description: Get the fleet's stuck work moving again
    version_added: 1.0.0
    author: The outage.recovery maintainers (!UNKNOWN)
    description:
      - On each host with work, it holds hookd's routes, waits for receivers, resolves and dispatches ledgers, replays
        journals and failed jobs, releases its holds and waits for the routes to drain.
      - The first host with work goes alone, and a failure there stops the rest. Check mode prints the plan. The tags
        C(journals), C(ledgers), C(databases), C(brokers) and C(hookd) select stores.
      - A host fails if anything on it is left unresolved or unknown. Quarantined entries are reported, and fail only
        the role C(gate).
      - It can be interrupted at any moment. The next run releases the holds and starts the services that were left.
      - It needs the C(linear) strategy, and works under C(serial). Afterwards, C(recovery_report) has C(ok),
        C(totals) and C(files).
      - C(recovery_notify) is a receiver, as for M(outage.recovery.journal_replay), that gets a summary when there is
        news. It is no option below, so that a mistake in it cannot stop the run. See C(docs/monitoring.md).
    options:
      recovery_journals:
        description:
          - The host's journals, each with the options of M(outage.recovery.journal_replay) and an absolute C(path).
          - C(must_exist=true) makes it unknown if it does not exist. Otherwise it is C(absent), unless a directory of
            similar name beside it holds journal files. C(must_exist=false) allows that too.
          - C(health_url) is a URL to wait for, instead of the check of M(outage.recovery.receiver_health).
        type: list
        elements: dict
        default: []
      recovery_ledgers:
        description:
          - The host's ledgers, each with the options of M(outage.recovery.ledger_dispatch) and an absolute C(path).
            Without a C(receiver), the ledger's own service is left to dispatch. C(health_url) and C(must_exist) are as
            for a journal.
          - C(service) is the systemd unit that holds the lock. It is stopped only if there is something to change.
          - C(probe) and C(probe_secret_headers), as for M(outage.recovery.ledger_resolve), settle uncertain ids unasked.
            To give a route a probe, list its ledger, C(<recovery_hookd>/<route>/ledger).
        type: list
        elements: dict
        default: []
      recovery_databases:
        description:
          - PGMQ databases, each with the options of M(outage.recovery.pgmq_replay). One that many hosts list is
            handled once.
          - C(status) defaults to V([Failure]), unless the entry names ids or has C(include_successes=true). An
            archive without statuses is then left alone.
          - C(dead_letters) maps dead-letter queues to the queues that their messages are moved back to. A queue with
            a name such as C(<listed queue>_dlq) is counted even if it is not mapped.
          - An entry without C(queues) also counts the database's job tables. One with C(framework) or C(schema) is
            about those alone, recovers them, and has the options of M(outage.recovery.jobs_replay).
          - C(only_queues) narrows an entry to some of its queues and dead-letter queues.
          - C(stalled_after), C(reread_threshold) and C(group_by) are those of M(outage.recovery.pgmq_info).
          - C(track) defaults to V(true).
          - C(run_on=controller) connects from the controller, with Ansible's own Python, instead of from the host.
        type: list
        elements: dict
        default: []
      recovery_hookd:
        description: hookd's state directory, where it is installed.
        type: str
      recovery_resolve:
        description:
          - What a person has decided about uncertain ids. Each entry has the C(path) of a ledger or of a route's ledger,
            C(ids), a C(resolution), and any other options of M(outage.recovery.ledger_resolve).
          - V(requeue) and V(redeliver) also need C(expected_stamp), which the report has under C(blocked_stamps).
          - C(host) limits an entry to one host.
        type: list
        elements: dict
        default: []
      recovery_resolve_only:
        description: Record the decisions of O(recovery_resolve), and touch nothing else.
        type: bool
        version_added: 1.1.0
      recovery_rate:
        description: At most this many deliveries a second from the whole fleet. hookd's routes keep their own C(rate).
        type: float
      recovery_limit:
        description: Send or replay at most this many from each store. It does not apply to hookd's routes.
        type: int
        version_added: 1.1.0
      recovery_canary:
        description: Try this many from each store first, and go on only if all are accepted or succeed. It replaces
          an entry's own C(canary), and V(0) turns that off. It does not apply to hookd's routes.
        type: int
        version_added: 1.1.0
      recovery_verify:
        description: Wait this long for the replayed jobs, in seconds or as a span such as V(5m), and fail unless all
          have succeeded or were consumed.
        type: raw
        version_added: 1.1.0
      recovery_store:
        description: Work only on the store with this name, as the report spells it.
        type: str
        version_added: 1.1.0
      recovery_replay_options:
        description: Keys that go into every entry for this run, such as C(error_match). A host is refused if a
          selected store does not take all of them, so use it with O(recovery_store) or with tags.
        type: dict
        version_added: 1.1.0
      recovery_health_urls:
        description: Further URLs that must answer 2xx before anything is sent. The receivers of journals and ledgers are
          checked anyway, and so are those in C(hook_daemon_routes).
        type: list
        elements: str
        default: []
      recovery_health_timeout:
        description: How long to wait for receivers, in seconds or as a span such as V(5m).
        type: raw
        default: 120
      recovery_drain_timeout:
        description: How long to wait for released routes and restarted services to send their backlog.
        type: raw
        default: 300
      recovery_reason:
        description: Why, for the audit trails and the report.
        type: str
      recovery_operator:
        description: Who, for the audit trails and the report. The default is the controller's user and host name.
        type: str
      recovery_run_id:
        description: Names the incident. Each operation on a queue derives an id of its own from it, so that a retried
          pipeline does not do that operation again.
        type: str
      recovery_brokers:
        description:
          - RabbitMQ brokers, each with the options of M(outage.recovery.rabbitmq_replay) and C(run_on). One that many
            hosts list is handled once.
          - An entry without C(queues) or C(dead_letters) covers the whole virtual host.
          - An entry with a Redis C(url) has the options of M(outage.recovery.jobs_replay) instead.
          - C(scan_limit), C(group_by) and C(stalled_after) are those of M(outage.recovery.rabbitmq_info).
        type: list
        elements: dict
        default: []
        version_added: 1.1.0
      recovery_amqp_url:
        description: One more RabbitMQ broker, which is read from the controller. It needs no inventory.
        type: raw
        version_added: 1.1.0
      recovery_management_url:
        description: The management API of that broker, if it is not on the standard port.
        type: raw
        version_added: 1.2.0
      recovery_url_id:
        description:
          - A printed command has this if it reads a URL from the environment. It stops the run if that is another URL than
            the command was printed for. The password may differ.
        type: raw
        version_added: 1.2.0
      recovery_redis_url:
        description: One more Redis database with Sidekiq, BullMQ, RQ or Dramatiq jobs, which is read from the controller.
        type: raw
        version_added: 1.2.0
      recovery_dsn:
        description: One more database with PGMQ or job tables, which is read from the controller. It needs no inventory.
        type: raw
        version_added: 1.1.0
      recovery_queues:
        description: Their queues, as a list or with commas between them. The default is all of them.
        type: raw
        version_added: 1.1.0
      recovery_cause:
        description: Only the causes with these ids, which the survey prints, as a list or with commas between them. A
          store that has none of them is not touched, and it is an error if no store has any.
        type: raw
        version_added: 1.2.0
      recovery_search:
        description: Only the stuck items that have this text in their payload, headers, error or id, whatever its case.
          It is plain text, and no pattern.
        type: str
        version_added: 1.2.0
      recovery_dead_letters:
        description: Dead-letter queues that the survey has found and no entry maps, as a list or with commas between
          them. The run takes them in, and keeps to the work queues whose failures they hold.
        type: raw
        version_added: 1.2.0
      recovery_report_dir:
        description: Where the JSON, JUnit XML, HTML and Markdown reports go, on the controller. A relative path starts
          at the current directory.
        type: str
        default: recovery-reports
      recovery_metrics_dir:
        description: Where the metrics for node_exporter go, on the controller. The default is O(recovery_report_dir).
        type: str
        version_added: 1.1.0
      recovery_fleet:
        description: A name for this inventory, in the summary, and in the metrics' file name and labels.
        type: str
        version_added: 1.1.0
      recovery_notify_always:
        description: Send the summary to C(recovery_notify) after every run, and not only when there is news.
        type: bool
        default: false
        version_added: 1.1.0
      recovery_payloads:
        description: Put up to 10,000 stuck items of each store into the HTML and JSON reports, with their payloads,
          headers and errors. Payloads may hold personal data.
        type: bool
        default: false
        version_added: 1.1.0
