---
# Changes nothing. Put it in front of a deployment.
# The variables: ansible-doc -t role outage.recovery.gate

- name: Fail unless the fleet is clear of stuck work
  # Ansible would pass a play that has no hosts, and so would a pipeline with a mistyped inventory.
  hosts: "{{ 'all' if groups['all'] else undef('The inventory has no hosts. Check the path after -i.') }}"
  strategy: ansible.builtin.linear
  gather_facts: false
  roles:
    - outage.recovery.gate
