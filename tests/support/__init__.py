"""What tests, benchmarks and the demo share. As a package, its `ansible.py` cannot hide Ansible from pylint."""
