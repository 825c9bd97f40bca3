---
# A step notes its faults for the report. If Ansible fails one, the host must still stay in the play for the others.
- name: Send what is stuck
  block:
    - name: Pause the stores that send by themselves
      outage.recovery.fleet: {role: recover, step: pause}

    - name: Wait for the receivers to be healthy
      outage.recovery.fleet: {role: recover, step: await_receivers}

    - name: Record decisions, send and replay
      outage.recovery.fleet: {role: recover, step: recover}
  rescue:
    - name: Note the failure
      outage.recovery.fleet: {role: recover, step: give_up}

- name: Put the host back to work, whatever happened
  block:
    - name: Release what this run, or an interrupted one, has paused
      outage.recovery.fleet: {role: recover, step: release}

    - name: Wait for those stores to drain
      outage.recovery.fleet: {role: recover, step: await_drain}
  rescue:
    - name: Note that failure
      outage.recovery.fleet: {role: recover, step: give_up}
