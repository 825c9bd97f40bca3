---
galaxy_info:
  author: The outage.recovery maintainers
  description: Run the survey from a systemd timer, for metrics and notifications
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
  platforms:
    - name: Debian
      versions: [bookworm]
dependencies: []
