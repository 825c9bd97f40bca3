---
# What every scenario shares. tests/hosts/__init__.py describes the hosts.
prerun: false
dependency:
  enabled: false
ansible:
  cfg:
    defaults:
      callback_result_format: yaml
  executor:
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_SCENARIO_DIRECTORY}/inventory.yml
  playbooks:
    create: ../shared/create.yml
    destroy: ../shared/destroy.yml
