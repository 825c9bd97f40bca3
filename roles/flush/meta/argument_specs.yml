---
argument_specs:
  main:
    short_description: Remove messages from queues, with a backup
    version_added: 1.0.0
    author: The outage.recovery maintainers (!UNKNOWN)
    description:
      - Flushes the named queues once in each database or broker that lists them, and prints the command that undoes it.
      - Only the connection options and the queue names and C(dead_letters) of the inventory's entries are used.
        Their filters hold only with O(recovery_cause) or O(recovery_search), which flush what a survey shows.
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
      recovery_flush_queues:
        description: Work queues, or dead-letter queues by their own names. Required, except with O(recovery_cause) or
          O(recovery_search).
        type: list
        elements: str
      recovery_flush_target:
        description: The live queues, what the survey counts as their failures, or everything, which includes a PGMQ
          archive's successes. On PGMQ, the failures are the failed jobs and the mapped dead letters. Required, except
          with O(recovery_cause) or O(recovery_search), for which the default is V(dead-only).
        type: str
        choices: [active-only, dead-only, all]
      recovery_flush_backup:
        description: Keep the messages in the database or the broker, so that the flush can be undone.
        type: bool
        default: true
      recovery_flush_options:
        description: Filters of M(outage.recovery.pgmq_flush) or M(outage.recovery.rabbitmq_flush), and their other
          options such as C(max_count) and C(batch_size). An undo takes the C(include_replayed), C(include_in_flight)
          and C(allow_expiry) of M(outage.recovery.pgmq_restore) here.
        type: dict
        default: {}
      recovery_flush_undo:
        description: Flush nothing, and put back what the flush with this run id removed, as the role C(restore) does.
        type: str
      recovery_store:
        description: Work only on the store with this name, as the report spells it.
        type: str
        version_added: 1.1.0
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
