---
argument_specs:
  main:
    short_description: Run the survey from a systemd timer, for metrics and notifications
    version_added: 1.1.0
    author: The outage.recovery maintainers (!UNKNOWN)
    description:
      - Apply it, with C(become), to a machine that can already run the survey. That needs ansible-core, this
        collection, the inventory, and a user who can log in to the hosts without being asked anything.
      - It installs C(outage-recovery-watch-<fleet>.timer) and its service. Each run first deletes the survey's old
        reports. All paths are that machine's.
      - Every user of the machine can read the units. Keep secrets in the inventory, or in a file that an argument names.
    options:
      watch_state:
        description: V(absent) removes the timer and its metrics, and leaves the reports.
        type: str
        choices: [present, absent]
        default: present
      watch_inventory:
        description: The absolute path of the inventory to survey. It is required unless O(watch_state=absent).
        type: str
      watch_user:
        description: The existing user who runs the survey. It is required unless O(watch_state=absent).
        type: str
      watch_fleet:
        description: Names the units, and is the metrics' label C(fleet). Each inventory needs its own. It takes
          letters, digits, C(_) and C(-).
        type: str
        default: main
      watch_interval:
        description: The pause between the end of one survey and the start of the next, such as V(90s), V(5m) or V(1h).
        type: str
        default: 5m
      watch_timeout:
        description: A survey that takes longer is killed, so that the next one can start.
        type: str
        default: 15m
      watch_keep_days:
        description: For how many days the survey's reports stay in C(history).
        type: int
        default: 7
      watch_report_dir:
        description: Where the reports go. The default is C(/var/lib/outage-recovery/<fleet>). If it is missing, it is
          made for O(watch_user).
        type: str
      watch_metrics_dir:
        description: The directory of node_exporter's textfile collector. It must exist, and O(watch_user) must be able
          to write to it. The default is C(metrics) in O(watch_report_dir), which the survey makes.
        type: str
      watch_directory:
        description: The working directory, where Ansible looks for C(ansible.cfg). The default is the one that holds
          the inventory.
        type: str
      watch_command:
        description: The path of C(ansible-playbook), if that is not on the system's C(PATH).
        type: str
        default: ansible-playbook
      watch_arguments:
        description: More arguments for it, such as C(--vault-password-file) and its file.
        type: list
        elements: str
        default: []
      watch_environment:
        description: Environment variables for it, such as C(ANSIBLE_COLLECTIONS_PATH).
        type: dict
        default: {}
