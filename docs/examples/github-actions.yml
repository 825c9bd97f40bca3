---
# .github/workflows/deploy.yml in the repository that has your inventory.yml and requirements.yml
name: Deploy

"on":
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      reason:
        description: Recover first, for this reason
        required: true
      resolve:
        description: recovery_resolve, as JSON
        default: "[]"

# One run at a time, in order. Without `queue`, GitHub keeps one waiting run, so a push would cancel a waiting recovery.
concurrency:
  group: production
  cancel-in-progress: false
  queue: max

permissions:
  contents: read

jobs:
  deploy:
    # A runner that can reach the hosts over SSH.
    runs-on: self-hosted
    environment: production
    steps:
      - uses: actions/checkout@v4

      - name: Install
        run: |
          python3 -m venv .venv
          .venv/bin/pip install 'ansible-core>=2.16,<2.23' 'psycopg[binary]>=3.1' 'amqp>=5.1,<6'
          .venv/bin/ansible-galaxy collection install -r requirements.yml
          echo "$PWD/.venv/bin" >> "$GITHUB_PATH"

      - name: Recover
        if: github.event_name == 'workflow_dispatch'
        # Through the environment, so that neither the shell nor Jinja evaluates what was typed.
        env:
          REASON: ${{ inputs.reason }}
          RESOLVE: ${{ inputs.resolve }}
        run: |
          ansible-playbook -i inventory.yml outage.recovery.recover \
            -e "recovery_run_id=github-$GITHUB_RUN_ID" \
            -e "recovery_reason={{ lookup('env', 'REASON') }}" \
            -e "recovery_operator={{ lookup('env', 'GITHUB_TRIGGERING_ACTOR') }}" \
            -e "recovery_resolve={{ lookup('env', 'RESOLVE') | from_json }}"

      - name: Gate
        run: ansible-playbook -i inventory.yml outage.recovery.gate -e recovery_gate_wait=2m

      - name: Deploy
        run: ansible-playbook -i inventory.yml deploy.yml

      - name: Keep the reports
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: recovery-reports-${{ github.run_attempt }}
          path: recovery-reports/
