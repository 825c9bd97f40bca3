---
galaxy_info:
  author: The outage.recovery maintainers
  description: Install hookd, which stores hooks on the host and forwards them when the receiver can take them
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [bookworm]
dependencies: []
