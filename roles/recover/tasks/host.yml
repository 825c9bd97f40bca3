---
# A failure is noted and not raised, so that the host stays in the play for the last survey and the report.
- name: Send what is stuck
  block:
    - name: Hold hookd's routes
      outage.recovery.fleet: {role: recover, step: hold}

    - name: Wait for the receivers to be healthy
      outage.recovery.fleet: {role: recover, step: await_receivers}

    - name: Resolve and dispatch the ledgers
      outage.recovery.fleet: {role: recover, step: ledgers}

    - name: Replay the journals
      outage.recovery.fleet: {role: recover, step: journals}

    - name: Replay the failed jobs
      outage.recovery.fleet: {role: recover, step: databases}
  rescue:
    - name: Note the failure
      outage.recovery.fleet: {role: recover, step: give_up}

- name: Put the host back to work, whatever happened
  block:
    - name: Start the services and release the holds of this run, or of an interrupted one
      outage.recovery.fleet: {role: recover, step: release}

    - name: Wait for the routes to drain
      outage.recovery.fleet: {role: recover, step: await_drain}
  rescue:
    - name: Note that failure
      outage.recovery.fleet: {role: recover, step: give_up}
