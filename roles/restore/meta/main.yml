---
galaxy_info:
  author: The outage.recovery maintainers
  description: Undo a flush or a replay, or free its backup
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [bookworm]
allow_duplicates: true
dependencies: []
