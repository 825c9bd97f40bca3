---
# One host goes first. `--check` prints the plan, and tags such as `journals` select kinds of store.
# The variables: ansible-doc -t role outage.recovery.recover

- name: Get the fleet's stuck work moving again
  # Ansible would pass a play that has no hosts, and so would a pipeline with a mistyped inventory.
  hosts: "{{ 'all' if groups['all'] else undef('The inventory has no hosts.') if ansible_limit is defined else 'localhost' }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  pre_tasks:
    - name: Withdraw the last report # noqa: run-once[task]
      outage.recovery.fleet: {role: recover, step: withdraw_report}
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
    - outage.recovery.recover
  post_tasks:
    - name: Require that the tags selected a store # noqa: run-once[task]
      ansible.builtin.assert:
        that: __recover_selected.stores | default([]) != []
        fail_msg: >-
          The tags select no store, so nothing was done.
          They are {{ __recover_selected.choices | default([]) | join(', ') }}.
        quiet: true
      run_once: true
      tags: [always]
