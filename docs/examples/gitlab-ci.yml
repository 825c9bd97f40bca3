---
# .gitlab-ci.yml in the repository that has your inventory.yml and requirements.yml
stages: [recover, gate, deploy]

# A push must not cancel a recovery that has yet to start.
workflow:
  auto_cancel:
    on_new_commit: none

variables:
  REASON:
    description: Recover first, for this reason
    value: ""
  RESOLVE:
    description: recovery_resolve, as JSON
    value: "[]"

.ansible:
  # On a runner that can reach the hosts over SSH.
  image: python:3.12
  resource_group: production
  interruptible: false
  before_script:
    - python3 -m venv .venv
    - . .venv/bin/activate
    - pip install 'ansible-core>=2.16,<2.23' 'psycopg[binary]>=3.1' 'amqp>=5.1,<6'
    - ansible-galaxy collection install -r requirements.yml
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

.reports:
  extends: .ansible
  artifacts:
    when: always
    paths: [recovery-reports/]
    reports:
      junit: recovery-reports/$CI_JOB_NAME.xml

recover:
  extends: .reports
  stage: recover
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $REASON != ""
  script:
    # Through the environment, so that neither the shell nor Jinja evaluates what was typed.
    - >-
      ansible-playbook -i inventory.yml outage.recovery.recover
      -e "recovery_run_id=gitlab-$CI_PIPELINE_ID"
      -e "recovery_reason={{ lookup('env', 'REASON') }}"
      -e "recovery_operator={{ lookup('env', 'GITLAB_USER_LOGIN') }}"
      -e "recovery_resolve={{ lookup('env', 'RESOLVE') | from_json }}"

gate:
  extends: .reports
  stage: gate
  script:
    - ansible-playbook -i inventory.yml outage.recovery.gate -e recovery_gate_wait=2m

deploy:
  extends: .ansible
  stage: deploy
  environment: production
  script:
    # A resource group runs its jobs in any order, so an older pipeline can come last. It must not deploy then.
    - git fetch --quiet origin "$CI_DEFAULT_BRANCH"
    - |
      if [ "$(git rev-parse FETCH_HEAD)" != "$CI_COMMIT_SHA" ]; then
        echo "A newer commit is on $CI_DEFAULT_BRANCH, and its pipeline deploys." >&2
        exit 1
      fi
    - ansible-playbook -i inventory.yml deploy.yml
