---
# Needs recovery_flush_queues and recovery_flush_target, or a recovery_cause or recovery_search.
# It prints the command that undoes it.
# The variables: ansible-doc -t role outage.recovery.flush

- name: Remove messages from queues, with a backup
  # Ansible would pass a play that has no hosts, and so would a pipeline with a mistyped inventory.
  hosts: "{{ 'all' if groups['all'] else undef('The inventory has no hosts.') if ansible_limit is defined else 'localhost' }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  pre_tasks:
    - name: Withdraw the last report # noqa: run-once[task]
      outage.recovery.fleet: {role: flush, step: withdraw_report}
      run_once: true
      tags: [always]

    - name: Require an inventory # noqa: run-once[task]
      ansible.builtin.assert:
        that: groups['all'] != []
        fail_msg: The inventory has no hosts. Check the path after -i.
        quiet: true
      run_once: true
      tags: [always]
  roles:
    # Tags that were meant for another playbook must not make this one pass by doing nothing.
    - {role: outage.recovery.flush, tags: [always]}
