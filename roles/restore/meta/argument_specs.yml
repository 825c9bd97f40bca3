---
argument_specs:
  main:
    short_description: Undo a flush or a replay, or free its backup
    version_added: 1.2.0
    author: The outage.recovery maintainers (!UNKNOWN)
    description:
      - Finds the backup of a run in the inventory's databases and brokers, and puts its messages back where they were.
      - The messages of a replay's backup become failed jobs again. The copies that the replay sent are not called back.
      - It needs the C(linear) strategy, and works under C(serial). Afterwards, C(recovery_report) has C(ok),
        C(totals) and C(files).
      - C(recovery_notify) is a receiver, as for M(outage.recovery.journal_replay), that gets a summary when there is
        news. It is no option below, so that a mistake in it cannot stop the run. See C(docs/monitoring.md).
    options:
      recovery_databases:
        description: PGMQ databases, as for the role C(recover).
        type: list
        elements: dict
        default: []
      recovery_discard:
        description: Put nothing back, and delete the backup.
        type: bool
      recovery_restore_options:
        description: Further options of M(outage.recovery.pgmq_restore) or M(outage.recovery.rabbitmq_restore), such as
          C(include_replayed) or a filter.
        type: dict
      recovery_store:
        description: Work only on the store with this name, as the report spells it.
        type: str
      recovery_reason:
        description: Why, for the audit trails and the report.
        type: str
      recovery_operator:
        description: Who, for the audit trails and the report. The default is the controller's user and host name.
        type: str
      recovery_run_id:
        description: The run to undo, as its report or the survey prints it. Required. The name that a recover or a flush
          was given in this variable means all of its runs.
        type: str
      recovery_brokers:
        description: RabbitMQ brokers and Redis databases, as for the role C(recover).
        type: list
        elements: dict
        default: []
      recovery_amqp_url:
        description: One more RabbitMQ broker, which is read from the controller. It needs no inventory.
        type: raw
      recovery_management_url:
        description: The management API of that broker, if it is not on the standard port.
        type: raw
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
      recovery_queues:
        description: Their queues, as a list or with commas between them. The default is all of them.
        type: raw
      recovery_report_dir:
        description: Where the JSON, JUnit XML, HTML and Markdown reports go, on the controller. A relative path starts
          at the current directory.
        type: str
        default: recovery-reports
      recovery_metrics_dir:
        description: Where the metrics for node_exporter go, on the controller. The default is O(recovery_report_dir).
        type: str
      recovery_fleet:
        description: A name for this inventory, in the summary, and in the metrics' file name and labels.
        type: str
      recovery_notify_always:
        description: Send the summary to C(recovery_notify) after every run, and not only when there is news.
        type: bool
        default: false
