# `make bench RECORD=1` writes each `value`. After any other edit, run `python -m benchmarks --tables`.
journal:
- name: 'journal: concurrency 16 / one at a time, speed'
  says: '`concurrency: 16` against one at a time, 1,000 entries, a receiver that takes 20 ms'
  value: 12.2
  unit: times as fast
- name: 'journal: the same, without the module''s start'
  says: the same without the time that the module takes to start
  value: 13.9
  unit: times as fast
- name: 'journal: 1,000,000 lines / json.loads, time'
  says: 1,000,000 lines for 1,000 targets, against `json.loads` of those lines in memory
  value: 1.88
  unit: times as long
- name: 'journal: 1,000,000 lines, memory'
  says: its memory
  value: 35
  unit: MB
- name: 'journal: 10,000,000 / 1,000,000 lines, time'
  says: 10,000,000 lines against 1,000,000
  value: 4.72
  unit: times as long
  spread: 1.6
- name: 'journal: 10,000,000 lines, memory'
  says: its memory
  value: 74
  unit: MB
- name: 'journal: deadline 1 s, 500,000 lines all different, longest overrun'
  says: '`deadline: 1` on 500,000 lines, all different: the latest end of five runs'
  value: 0.23
  unit: s after the deadline
  spread: 3
- name: 'journal: deadline 1 s, 500,000 lines all different, fewest sends of a run'
  says: the fewest sends of one of those runs
  value: 1161
  unit: ''
  spread: 10
- name: 'journal: deadline 1 s, 500,000 lines for 5,000 targets, longest overrun'
  says: '`deadline: 1` on 500,000 lines, for 5,000 targets: the latest end of five runs'
  value: 0.33
  unit: s after the deadline
  spread: 3
- name: 'journal: deadline 1 s, 500,000 lines for 5,000 targets, fewest sends of a run'
  says: the fewest sends of one of those runs
  value: 1177
  unit: ''
  spread: 10
- name: 'journal: 2,000,000 different entries, replay''s memory'
  says: memory to replay 2,000,000 entries that are all different
  value: 94
  unit: MB
  spread: 1.1
- name: 'journal: 2,000,000 different entries, journal_info''s memory'
  says: memory of `journal_info` for those
  value: 65
  unit: MB
  spread: 1.1
ledger:
- name: 'ledger: saves for 10,000 ids in 100,000 rows'
  says: resolving 10,000 ids in 100,000 rows
  value: 1.0
  unit: save
  spread: 1
- name: 'ledger: 10,000 ids / one id, time'
  says: the same, against resolving one id
  value: 1.45
  unit: times as long
- name: 'ledger: dispatching 20,000 rows / 2,000, http'
  says: dispatching 20,000 rows against 2,000, by HTTP
  value: 8.32
  unit: times as long
  spread: 1.6
- name: 'ledger: dispatching 20,000 rows / 2,000, command'
  says: the same by a command
  value: 6.27
  unit: times as long
  spread: 1.6
- name: 'ledger: ledger_info on 236 MiB, memory'
  says: memory of `ledger_info` on 236 MiB, which is 5,650,000 rows
  value: 534
  unit: MB
hookd:
- name: 'hookd: storing / not storing, requests a second'
  says: accepting, against hookd with its storing taken out
  value: 0.81
  unit: times as fast
- name: 'hookd: storing / a bare aiohttp server'
  says: the same, against a bare aiohttp server
  value: 0.79
  unit: times as fast
- name: 'hookd: 1,000,000 waiting / empty, requests a second'
  says: with 1,000,000 waiting, against empty
  value: 0.99
  unit: times as fast
- name: 'hookd: draining / empty, requests a second'
  says: while that backlog drains, against empty
  value: 0.88
  unit: times as fast
- name: 'hookd: delivered meanwhile'
  says: deliveries meanwhile
  value: 71
  unit: a second
  spread: 2
- name: 'hookd: 1,000,000 waiting and draining, memory'
  says: memory, with 1,000,000 waiting and then draining
  value: 74
  unit: MB
webhooks:
- name: 'webhooks: verified and stored, 5 KB / a bare aiohttp server'
  says: verifying and storing webhooks of 5 KB, against a bare aiohttp server that reads them
  value: 0.47
  unit: times as fast
- name: 'webhooks: 64 bodies of 25 MiB at once, memory'
  says: memory, while 64 bodies of 25 MiB arrive at once and are delivered
  value: 64
  unit: MB
- name: 'webhooks: 64 bodies of 25 MiB at once, over TLS, memory'
  says: the same over TLS
  value: 73
  unit: MB
hookd_info:
- name: hookd_info with 10,000,000 waiting, against 10,000
  says: '`hookd_info` with 10,000,000 waiting, against 10,000'
  value: 1.34
  unit: times as long
  spread: 1.5
- name: the survey of a route with 10,000,000 waiting, against 10,000
  says: the same for the survey of that route
  value: 1.35
  unit: times as long
  spread: 1.5
pgmq:
- name: 'pgmq_replay against one statement, plain queue: without the start'
  says: replaying 200,000 jobs of a plain queue, against one SQL statement
  value: 1.36
  unit: times as long
- name: 'pgmq_replay against one statement, notify trigger and a producer: without the start'
  says: the same with the notify trigger and a producer
  value: 1.45
  unit: times as long
- name: 'pgmq_replay against one statement, notify trigger and a producer: longest stall'
  says: the producer's longest wait, against that beside the statement
  value: 0.059
  unit: times as long
  spread: 3
- name: 'pgmq_replay against one statement, partitioned by day: without the start'
  says: a partitioned queue
  value: 1.75
  unit: times as long
- name: 'pgmq_replay against one statement, four attempts a job: without the start'
  says: jobs with four attempts each
  value: 1.61
  unit: times as long
- name: 'pgmq_replay, 10 times the rows: time'
  says: 2,000,000 jobs against 200,000
  value: 8.09
  unit: times as long
- name: 'pgmq_replay, 2,000,000 rows: memory'
  says: its memory
  value: 60
  unit: MB
redrive:
- name: 'redrive against one statement: time'
  says: moving 200,000 dead letters, against one SQL statement
  value: 1.32
  unit: times as long
- name: 'redrive, 200,000 messages: memory'
  says: its memory
  value: 44
  unit: MB
pgmq_one_job:
- name: 'pgmq_replay of one message_id among 1,000,000, against one scan: time'
  says: replaying one `message_id` among 1,000,000 rows, against one scan for it by `psql`
  value: 3.29
  unit: times as long
- name: 'pgmq_replay of one message_id among 1,000,000, against one scan: without the start'
  says: the same without the time that it takes on an archive of five rows
  value: 1.09
  unit: times as long
  spread: 1.6
- name: 'pgmq_replay of one message_id among 1,000,000, against one scan: the same with `status`'
  says: the same with `status`
  value: 2.05
  unit: times as long
  spread: 1.6
pgmq_files:
- name: 'pgmq_export against COPY: time'
  says: exporting 200,000 jobs, against `COPY` of the rows as JSON by `psql`
  value: 2.38
  unit: times as long
- name: 'pgmq_export, 1,000,000 rows: memory'
  says: memory to export 1,000,000 jobs
  value: 41
  unit: MB
- name: 'pgmq_import, 1,000,000 rows: memory'
  says: memory to import them
  value: 52
  unit: MB
- name: 'pgmq_import, 5 times the rows: time'
  says: 'importing 1,000,000 jobs against 200,000, with `originals: replace`'
  value: 4.77
  unit: times as long
- name: 'pgmq_import, notify trigger: a producer''s longest wait'
  says: a producer's longest wait during an import
  value: 24
  unit: ms
fleet:
- name: survey / ping, 100 hosts that each read the database
  says: '`survey` of 100 hosts that each read the database, against `ping`'
  value: 2.69
  unit: times as long
- name: 'the same, with `run_on: controller`'
  says: 'the same with `run_on: controller`, which reads the database once'
  value: 1.56
  unit: times as long
- name: survey's time per host, 1000 hosts / 100 hosts
  says: time for each host, 1,000 hosts against 100
  value: 1.0
  unit: times as long
- name: survey's memory per host, 1000 hosts / 100 hosts
  says: memory for each host, 1,000 hosts against 100
  value: 0.23
  unit: times as much
rabbitmq_survey:
- name: survey of 2,000 queues
  says: a survey of 2,000 queues without Ansible's start, against fetching their list from the management API
  value: 4.89
  unit: times as long
pgmq_search:
- name: 'pgmq_info with `search` among 1,000,000, against one scan: without the start'
  says: '`search` among 1,000,000 rows without the module''s start, against one SQL scan for that text'
  value: 1.19
  unit: times as long
- name: 'pgmq_info with `search` among 1,000,000: memory'
  says: its memory
  value: 41
  unit: MB
one_line:
- name: one-line survey / ping
  says: the survey of a small PGMQ database by its URL, against a play with one `ping`
  value: 1.59
  unit: times as long
job_tables:
- name: 'jobs_replay, oban: time'
  says: replaying 200,000 of Oban's jobs, against one `UPDATE`
  value: 1.34
  unit: times as long
- name: 'jobs_replay, oban: memory'
  says: its memory
  value: 44
  unit: MB
- name: 'jobs_replay, oban, 10 times the jobs: time'
  says: 2,000,000 of Oban's jobs against 200,000
  value: 10.1
  unit: times as long
- name: 'jobs_replay, oban, 10 times the jobs: memory'
  says: its memory
  value: 45
  unit: MB
- name: 'jobs_replay, pg-boss: time'
  says: 200,000 of pg-boss's, against one `UPDATE`
  value: 1.47
  unit: times as long
- name: 'jobs_replay, pg-boss: memory'
  says: its memory
  value: 45
  unit: MB
- name: 'jobs_replay, graphile-worker: time'
  says: 200,000 of Graphile Worker's, against one `UPDATE`
  value: 1.39
  unit: times as long
- name: 'jobs_replay, graphile-worker: memory'
  says: its memory
  value: 44
  unit: MB
- name: 'jobs_replay, procrastinate: time'
  says: 200,000 of Procrastinate's, against one `UPDATE`
  value: 1.13
  unit: times as long
- name: 'jobs_replay, procrastinate: memory'
  says: its memory
  value: 44
  unit: MB
redis_jobs:
- name: 'bullmq: replay against its own retry'
  says: replaying 100,000 of BullMQ's jobs, against its `retryJobs`
  value: 0.76
  unit: times as fast
- name: 'bullmq: longest call of a replay'
  says: its longest call
  value: 8.4
  unit: ms
  spread: 3
- name: 'sidekiq: replay against its own retry'
  says: 100,000 of Sidekiq's, against its `retry_all`
  value: 7.66
  unit: times as fast
- name: 'sidekiq: longest call of a replay'
  says: its longest call
  value: 6.24
  unit: ms
  spread: 3
- name: 'rq: replay against its own retry'
  says: 100,000 of RQ's, against `rq requeue --all`
  value: 14.5
  unit: times as fast
  spread: 1.6
- name: 'rq: longest call of a replay'
  says: its longest call
  value: 11.3
  unit: ms
  spread: 3
- name: 'survey, flush, restore and replay of small jobs: longest call'
  says: the longest call of any operation on any framework, with 5,000 small jobs
  value: 16.3
  unit: ms
  spread: 3
- name: 'survey, flush, restore and replay of jobs of 200 kB: longest call'
  says: the same with 200 jobs of 200 kB
  value: 15.9
  unit: ms
  spread: 3
- name: 'filtered replay of 1000000 jobs: memory'
  says: memory to filter and replay 1,000,000 of Sidekiq's jobs
  value: 43
  unit: MB
- name: 'filtered replay of 1000000 jobs: longest call'
  says: its longest call
  value: 6.33
  unit: ms
  spread: 3
pgmq_many_queues:
- name: pgmq_info of 1,000 queues, against metrics_all()
  says: '`pgmq_info` on 1,000 queues, against `pgmq.metrics_all()` by `psql`'
  value: 2.72
  unit: times as long
- name: pgmq_replay of 3 jobs there, against that look
  says: replaying 3 jobs there, against that `pgmq_info`
  value: 1.08
  unit: times as long
rabbitmq:
- name: replay without a backup
  says: 'replaying 100,000 dead letters with `backup: false`, against the shovel'
  value: 0.39
  unit: times as fast
- name: replay
  says: the same with its backup
  value: 0.39
  unit: times as fast
- name: selecting 1%
  says: replaying 1% of them by a filter, against reading them all with a plain consumer
  value: 0.94
  unit: times as long
- name: memory for 1,000,000
  says: memory to replay 1,000,000
  value: 65
  unit: MB
