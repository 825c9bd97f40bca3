# `make bench RECORD=1` writes each `value`. After any other edit, run `python -m benchmarks --tables`.
journal:
- name: 'journal: concurrency 16 / one at a time, speed'
  says: '`concurrency: 16` against one at a time, 1,000 entries, a receiver that takes 20 ms'
  value: 12.4
  unit: times as fast
- name: 'journal: the same, without the module''s start'
  says: the same without the time that the module takes to start
  value: 14.2
  unit: times as fast
- name: 'journal: 1,000,000 lines / json.loads, time'
  says: 1,000,000 lines for 1,000 targets, against `json.loads` of those lines in memory
  value: 1.35
  unit: times as long
- name: 'journal: 1,000,000 lines, memory'
  says: its memory
  value: 37
  unit: MB
- name: 'journal: 10,000,000 / 1,000,000 lines, time'
  says: 10,000,000 lines against 1,000,000
  value: 5
  unit: times as long
  spread: 1.6
- name: 'journal: 10,000,000 lines, memory'
  says: its memory
  value: 75
  unit: MB
- name: 'journal: deadline 1 s, 500,000 lines all different, longest overrun'
  says: '`deadline: 1` on 500,000 lines, all different: the latest end of five runs'
  value: 0.54
  unit: s after the deadline
  spread: 3
- name: 'journal: deadline 1 s, 500,000 lines all different, fewest sends of a run'
  says: the fewest sends of one of those runs
  value: 706
  unit: ''
  spread: 10
- name: 'journal: deadline 1 s, 500,000 lines for 5,000 targets, longest overrun'
  says: '`deadline: 1` on 500,000 lines, for 5,000 targets: the latest end of five runs'
  value: 0.54
  unit: s after the deadline
  spread: 3
- name: 'journal: deadline 1 s, 500,000 lines for 5,000 targets, fewest sends of a run'
  says: the fewest sends of one of those runs
  value: 706
  unit: ''
  spread: 10
- name: 'journal: 2,000,000 different entries, replay''s memory'
  says: memory to replay 2,000,000 entries that are all different
  value: 96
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
  value: 1
  unit: save
  spread: 1
- name: 'ledger: 10,000 ids / one id, time'
  says: the same, against resolving one id
  value: 1.4
  unit: times as long
- name: 'ledger: dispatching 20,000 rows / 2,000, http'
  says: dispatching 20,000 rows against 2,000, by HTTP
  value: 9.8
  unit: times as long
- name: 'ledger: dispatching 20,000 rows / 2,000, command'
  says: the same by a command
  value: 7.1
  unit: times as long
- name: 'ledger: ledger_info on 236 MiB, memory'
  says: memory of `ledger_info` on 236 MiB, which is 5,650,000 rows
  value: 534
  unit: MB
hookd:
- name: 'hookd: storing / not storing, requests a second'
  says: accepting, against hookd with its storing taken out
  value: 0.58
  unit: times as fast
- name: 'hookd: storing / a bare aiohttp server'
  says: the same, against a bare aiohttp server
  value: 0.47
  unit: times as fast
- name: 'hookd: 1,000,000 waiting / empty, requests a second'
  says: with 1,000,000 waiting, against empty
  value: 1
  unit: times as fast
- name: 'hookd: draining / empty, requests a second'
  says: while that backlog drains, against empty
  value: 0.93
  unit: times as fast
- name: 'hookd: delivered meanwhile'
  says: deliveries meanwhile
  value: 45
  unit: a second
  spread: 2
- name: 'hookd: 1,000,000 waiting and draining, memory'
  says: memory, with 1,000,000 waiting and then draining
  value: 62
  unit: MB
webhooks:
- name: 'webhooks: verified and stored, 5 KB / a bare aiohttp server'
  says: verifying and storing webhooks of 5 KB, against a bare aiohttp server that reads them
  value: 0.35
  unit: times as fast
- name: 'webhooks: 64 bodies of 25 MiB at once, memory'
  says: memory, while 64 bodies of 25 MiB arrive at once and are delivered
  value: 63
  unit: MB
- name: 'webhooks: 64 bodies of 25 MiB at once, over TLS, memory'
  says: the same over TLS
  value: 71
  unit: MB
hookd_info:
- name: hookd_info with 10,000,000 waiting, against 10,000
  says: '`hookd_info` with 10,000,000 waiting, against 10,000'
  value: 1.16
  unit: times as long
  spread: 1.5
- name: the survey of a route with 10,000,000 waiting, against 10,000
  says: the same for the survey of that route
  value: 1.38
  unit: times as long
  spread: 1.5
pgmq:
- name: 'pgmq_replay against one statement, plain queue: time'
  says: replaying 200,000 jobs of a plain queue, against one SQL statement
  value: 1.7
  unit: times as long
- name: 'pgmq_replay against one statement, notify trigger and a producer: time'
  says: the same with the notify trigger and a producer
  value: 1.4
  unit: times as long
- name: 'pgmq_replay against one statement, notify trigger and a producer: longest stall'
  says: the producer's longest wait, against that beside the statement
  value: 0.06
  unit: times as long
  spread: 3
- name: 'pgmq_replay against one statement, partitioned by day: time'
  says: a partitioned queue
  value: 2.3
  unit: times as long
- name: 'pgmq_replay against one statement, four attempts a job: time'
  says: jobs with four attempts each
  value: 2.02
  unit: times as long
- name: 'pgmq_replay, 10 times the rows: time'
  says: 2,000,000 jobs against 200,000
  value: 10.7
  unit: times as long
- name: 'pgmq_replay, 2,000,000 rows: memory'
  says: its memory
  value: 58
  unit: MB
redrive:
- name: 'redrive against one statement: time'
  says: moving 200,000 dead letters, against one SQL statement
  value: 1.25
  unit: times as long
- name: 'redrive, 200,000 messages: memory'
  says: its memory
  value: 43
  unit: MB
pgmq_one_job:
- name: 'pgmq_replay of one message_id among 1,000,000, against one scan: time'
  says: replaying one `message_id` among 1,000,000 rows, against one scan for it by `psql`
  value: 3.2
  unit: times as long
- name: 'pgmq_replay of one message_id among 1,000,000, against one scan: without the start'
  says: the same without the time that it takes on an archive of five rows
  value: 1.3
  unit: times as long
  spread: 1.6
- name: 'pgmq_replay of one message_id among 1,000,000, against one scan: the same with `status`'
  says: the same with `status`
  value: 1.7
  unit: times as long
  spread: 1.6
pgmq_files:
- name: 'pgmq_export against COPY: time'
  says: exporting 200,000 jobs, against `COPY` of the rows as JSON by `psql`
  value: 2.3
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
  value: 4.6
  unit: times as long
- name: 'pgmq_import, notify trigger: a producer''s longest wait'
  says: a producer's longest wait during an import
  value: 19
  unit: ms
fleet:
- name: survey / ping, 100 hosts that each read the database
  says: '`survey` of 100 hosts that each read the database, against `ping`'
  value: 2.1
  unit: times as long
- name: 'the same, with `run_on: controller`'
  says: 'the same with `run_on: controller`, which reads the database once'
  value: 1.6
  unit: times as long
- name: survey's time per host, 1000 hosts / 100 hosts
  says: time for each host, 1,000 hosts against 100
  value: 1.04
  unit: times as long
- name: survey's memory per host, 1000 hosts / 100 hosts
  says: memory for each host, 1,000 hosts against 100
  value: 0.24
  unit: times as much
rabbitmq_survey:
- name: survey of 2,000 queues
  says: a survey of 2,000 queues without Ansible's start, against fetching their list from the management API
  value: 8.02
  unit: times as long
pgmq_search:
- name: 'pgmq_info with `search` among 1,000,000, against one scan: without the start'
  says: '`search` among 1,000,000 rows without the module''s start, against one SQL scan for that text'
  value: 1.19
  unit: times as long
- name: 'pgmq_info with `search` among 1,000,000: memory'
  says: its memory
  value: 42
  unit: MB
