---
requires_ansible: ">=2.16.0,<2.23"
action_groups:
  jobs:
    - jobs_export
    - jobs_flush
    - jobs_info
    - jobs_replay
    - jobs_restore
  pgmq:
    - pgmq_export
    - pgmq_flush
    - pgmq_import
    - pgmq_info
    - pgmq_repair
    - pgmq_replay
    - pgmq_restore
  rabbitmq:
    - rabbitmq_export
    - rabbitmq_flush
    - rabbitmq_info
    - rabbitmq_replay
    - rabbitmq_restore
