---
- name: Give web1 psycopg
  hosts: web1
  gather_facts: false
  tasks:
    - name: Copy the wheels
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: /var/tmp/
        mode: "644"
      loop: "{{ query('ansible.builtin.fileglob', hook_daemon_wheels ~ '/psycopg*', hook_daemon_wheels ~ '/typing_extensions*') }}"

    - name: Unpack them
      ansible.builtin.shell:
        cmd: for wheel in /var/tmp/*.whl; do python3 -m zipfile -e "$wheel" /usr/local/lib/python3.11/dist-packages; done
        creates: /usr/local/lib/python3.11/dist-packages/psycopg

- name: Give web2 a service that owns a ledger
  hosts: web2
  gather_facts: false
  tasks:
    - name: Copy it
      ansible.builtin.copy:
        src: "{{ item | basename }}"
        dest: "{{ item }}"
        mode: "644"
      loop: [/usr/local/lib/wake.py, /etc/systemd/system/wake.service]
