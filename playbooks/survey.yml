---
# Changes nothing. It fails only where a host or a store cannot be read.
# The variables: ansible-doc -t role outage.recovery.survey

- name: Show what is stuck on every host, and what to run next
  # Ansible would pass a play that has no hosts, and so would a pipeline with a mistyped inventory.
  hosts: "{{ 'all' if groups['all'] else undef('The inventory has no hosts. Check the path after -i.') }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - outage.recovery.survey
