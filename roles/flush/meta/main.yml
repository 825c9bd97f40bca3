---
galaxy_info:
  author: The outage.recovery maintainers
  description: Remove messages from queues, with a backup
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [bookworm]
allow_duplicates: true
dependencies: []
