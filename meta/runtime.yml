---
requires_ansible: ">=2.19.0"
action_groups:
  pgmq:
    - pgmq_flush
    - pgmq_info
    - pgmq_repair
    - pgmq_replay
    - pgmq_restore
