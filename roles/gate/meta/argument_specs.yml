---
argument_specs:
  main:
    short_description: Fail unless the fleet is clear of stuck work
    version_added: 1.0.0
    author: The outage.recovery maintainers (!UNKNOWN)
    description:
      - Fails every host of the play if any store is above a limit, a ledger is blocked, a route is held, messages
        are stalled or poison, anything is unknown, or an inventory source did not parse. It changes nothing.
      - Each limit applies to each store by itself, and V(unlimited) lifts it.
      - It needs the C(linear) strategy, and works under C(serial). Afterwards, C(recovery_report) has C(ok),
        C(totals) and C(files).
      - C(recovery_notify) is a receiver, as for M(outage.recovery.journal_replay), that gets a summary when there is
        news. It is no option below, so that a mistake in it cannot stop the run. See C(docs/monitoring.md).
    options:
      recovery_journals:
        description: The host's journals. Each has an absolute C(path), and may have the filters of
          M(outage.recovery.journal_replay). Its other options are for the role C(recover).
        type: list
        elements: dict
        default: []
      recovery_ledgers:
        description: The host's ledgers. Each has an absolute C(path), and may have a C(prefix). Its other options are for
          the role C(recover).
        type: list
        elements: dict
        default: []
      recovery_databases:
        description: PGMQ databases, as for the role C(recover). One that many hosts list is counted once.
        type: list
        elements: dict
        default: []
      recovery_hookd:
        description: hookd's state directory, where it is installed.
        type: str
      recovery_gate_max_pending:
        description: Entries that may wait in a journal or on a route.
        type: raw
        default: 0
      recovery_gate_max_quarantined:
        description: Entries and damaged pieces that may be in a quarantine, or bound for it.
        type: raw
        default: 0
      recovery_gate_max_unrecognised:
        description: Files in a journal's directory that may hold data and match none of its C(files) or
          C(ignore_files).
        type: raw
        default: 0
        version_added: 1.1.0
      recovery_gate_max_failed_jobs:
        description: Failed jobs and dead letters that one entry may have.
        type: raw
        default: 0
      recovery_gate_max_queued:
        description: Ids that may wait in a ledger that is not blocked.
        type: raw
        default: unlimited
      recovery_gate_max_age:
        description: How long the oldest of a backlog or of a live queue may have waited, in seconds or as a span such as
          V(15m). It applies on top of the counts, so raise those to allow a young backlog.
        type: raw
        default: unlimited
      recovery_gate_wait:
        description: How long to wait for the gate to open, in seconds or as a span.
        type: raw
        default: 0
      recovery_brokers:
        description: RabbitMQ brokers and Redis databases, as for the role C(recover).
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
