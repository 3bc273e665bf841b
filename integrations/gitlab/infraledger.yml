# Jobs to extend in GitLab CI. The image needs a POSIX shell, Python 3.9 or later, and tofu or terraform.
# Settings are variables, which the scripts only ever quote. docs/ci.md lists them.

# Gives a job the command `infraledger`, and keeps its receipts and its spool.
.infraledger:
  id_tokens:
    INFRALEDGER_ID_TOKEN: {aud: $INFRALEDGER_URL}  # used when there is no INFRALEDGER_TOKEN
  before_script:
    - |
      export INFRALEDGER_SPOOL="$CI_PROJECT_DIR/infraledger-spool"
      export INFRALEDGER_RECEIPTS="$CI_PROJECT_DIR/infraledger-receipts"
      infraledger_client=${INFRALEDGER_CLIENT:-$CI_PROJECT_DIR/.infraledger/client.pyz}

      # Python runs an empty file without complaint, and that would be a gate that always opens.
      infraledger_works() { python3 -I "$1" --version 2>/dev/null | grep -q '^infraledger '; }

      # The cached client stays unless a whole new one arrives.
      infraledger_download() {
        mkdir -p "${infraledger_client%/*}" && echo '*' >"${infraledger_client%/*}/.gitignore" &&
          python3 -I -c 'if True:
            import os, signal, sys, urllib.request
            signal.alarm(20)
            url = os.environ["INFRALEDGER_URL"].strip().rstrip("/") + "/infraledger.pyz"
            sys.stdout.buffer.write(urllib.request.urlopen(url, timeout=5).read())
          ' >"$infraledger_client.new" 2>/dev/null &&
          infraledger_works "$infraledger_client.new" && mv "$infraledger_client.new" "$infraledger_client"
      }

      infraledger_field() {
        printf '"%s":"%s",' "$1" "$(printf '%s' "$2" | tr '\000-\037' ' ' | LC_ALL=C sed 's/[\\"]/\\&/g')"
      }

      # What a shell can say about a run: who, when, which commit, and how it ended.
      infraledger_spool_outline() {
        mkdir -p "$INFRALEDGER_SPOOL" && {
          printf '{"pipeline":{'
          infraledger_field run_id "${CI_PIPELINE_ID:-}"
          infraledger_field job "${CI_JOB_NAME:-}"
          infraledger_field url "${CI_JOB_URL:-}"
          printf '"system":"gitlab"},'
          [ -z "$reason" ] || printf '"break_glass":{%s"incident":null},' "$(infraledger_field reason "$reason")"
          infraledger_field key "$1"
          infraledger_field stack "$stack"
          infraledger_field environment "$environment"
          infraledger_field phase "$phase"
          infraledger_field status "$2"
          infraledger_field started_at "$began"
          [ "$2" = started ] || infraledger_field finished_at "$(date +%s)"
          infraledger_field repository "${CI_MERGE_REQUEST_PROJECT_URL:-${CI_PROJECT_URL:-}}"
          infraledger_field commit "${CI_COMMIT_SHA:-}"
          infraledger_field actor "${GITLAB_USER_LOGIN:-}"
          printf '"reader_warnings":["The job had no client, so the plan and the result were not read."]}'
        } >"$INFRALEDGER_SPOOL/$1.runs.json"
      }

      infraledger_run_bare() {
        stack=${INFRALEDGER_STACK:-} environment=${INFRALEDGER_ENV:-${CI_ENVIRONMENT_NAME:-}} phase='' reason='' held=''
        while [ "$#" -gt 0 ] && [ "$1" != -- ]; do
          case $1 in --stack | --env | --phase | --break-glass) word="$1=${2:-}" && shift ;; *) word=$1 ;; esac
          case $word in
            --stack=?*) stack=${word#*=} ;;
            --env=?*) environment=${word#*=} ;;
            --phase=*) phase=${word#*=} ;;
            --break-glass=*[![:space:]]*) reason=${word#*=} ;;
            --gate | --strict) held=yes ;;
            --dry-run) return 4 ;;
          esac
          [ "$#" -eq 0 ] || shift
        done
        if [ "$#" -lt 2 ] || { [ -n "$held" ] && [ -z "$reason" ]; }; then
          echo "infraledger: Without the client the ledger cannot be asked, so the command was not started." >&2
          return 4
        fi
        shift
        case " $* " in *" plan "*) phase=${phase:-plan} ;; *) phase=${phase:-apply} ;; esac
        began=$(date +%s) code=0 status=failed
        key=0${began}000000000-$(od -An -N4 -tx1 /dev/urandom | tr -d ' \n')
        infraledger_spool_outline "$key" started || true
        "$@" || code=$?
        case "$code $* " in "0 "* | "2 "*" -detailed-exitcode "*) status=succeeded ;; esac
        infraledger_spool_outline "$key" "$status" || true
        return "$code"
      }

      infraledger() (
        if [ -n "$infraledger_client" ]; then exec python3 -I "$infraledger_client" "$@"; fi
        echo "infraledger: warning: There is no client. It needs python3, and a ledger to download it from." >&2
        case "${1:-} $* " in
          "run "*) shift && infraledger_run_bare "$@" ;;
          *" --strict "*) return 4 ;;
          "attach "* | "record "*) return 0 ;;
          *) return 4 ;;
        esac
      )

      [ -n "${INFRALEDGER_CLIENT:-}" ] || infraledger_download || true
      infraledger_works "$infraledger_client" || infraledger_client=
      # What earlier jobs could not send has come with their artifacts, or from the cache.
      if ls "$INFRALEDGER_SPOOL"/*.json >/dev/null 2>&1; then
        infraledger flush --timeout "${INFRALEDGER_TIMEOUT:-5}" || true
      fi
  cache:
    key: infraledger-$INFRALEDGER_STACK-$INFRALEDGER_ENV
    when: always
    paths: [.infraledger, infraledger-spool]
  artifacts:
    when: always
    paths: [infraledger-receipts, infraledger-spool]

# Each job makes its own plan, in a temporary folder, so no plan is ever an artifact.
.infraledger-tool:
  extends: .infraledger
  before_script:
    - !reference [.infraledger, before_script]
    - |
      tool=${INFRALEDGER_TOOL:-$(command -v tofu >/dev/null && echo tofu || echo terraform)}
      private=$(mktemp -d)
      trap 'rm -rf "$private"' EXIT

      infraledger_is_true() {
        case $2 in
          true) return 0 ;;
          false) return 1 ;;
          *) echo "infraledger: $1 must be true or false." >&2 && exit 2 ;;
        esac
      }

      # Empty for a backend that refuses -out.
      plan=
      if infraledger_is_true INFRALEDGER_SAVED_PLAN "${INFRALEDGER_SAVED_PLAN-true}"; then
        plan=$private/tfplan
      elif [ -n "${INFRALEDGER_CONFTEST:-}" ]; then
        echo "infraledger: INFRALEDGER_CONFTEST needs a saved plan, and INFRALEDGER_SAVED_PLAN is false." >&2 && exit 2
      fi

      # Runs a command of the client with the flags that the variables ask for, one value a line.
      infraledger_described() (
        verb=$1 && shift
        flags() { printf '%s\n' "$2" | tr -d '\r' | sed -n "s/^ *\([^ ]\)/$1=\1/p"; }
        set -f
        IFS='
      '
        set -- $(flags --volatile "${INFRALEDGER_VOLATILE:-}") "$@"
        [ "$verb" = attach ] || set -- $(
          flags --source "${INFRALEDGER_SOURCE:-}"
          flags --label "${INFRALEDGER_LABEL:-}"
          flags --depends-on "${INFRALEDGER_DEPENDS_ON:-}"
          flags --rollback-of "${INFRALEDGER_ROLLBACK_OF:-}"
          flags --promotes "${INFRALEDGER_PROMOTES:-}"
        ) "$@"
        unset IFS
        infraledger "$verb" "$@"
      )

      infraledger_plan() {
        if [ -n "$plan" ]; then
          infraledger_described run "$@" -- "$tool" plan -input=false "-out=$plan"
        else
          code=0
          infraledger_described run "$@" -- "$tool" plan -input=false -no-color >"$private/plan.txt" || code=$?
          cat "$private/plan.txt"
          return "$code"
        fi
      }

      # Conftest's exit code is set aside, because only the gate knows what has been waived.
      infraledger_policy() {
        "$tool" show -json "$plan" >"$private/plan.json"
        conftest test "--policy=$INFRALEDGER_CONFTEST" --all-namespaces --output json "$private/plan.json" \
          >"$private/report.json" || true
      }

      cd "$CI_PROJECT_DIR/${INFRALEDGER_FOLDER:-}"
      "$tool" init -input=false

# Writes infraledger-targets.yml for a child pipeline: a job for each target that changed, which extends .plan or .apply.
.infraledger-discover:
  extends: .infraledger
  script:
    - |
      set -f
      IFS='
      '
      set -- $(printf '%s\n' "${INFRALEDGER_DISCOVER:-}" | tr -d '\r' | sed 's/^ *//')
      unset IFS
      if [ -n "${CI_MERGE_REQUEST_IID:-}" ]; then
        set -- "--changed-since=origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME" "$@"
      elif [ "$CI_PIPELINE_SOURCE" = push ]; then
        set -- "--changed-since=$CI_COMMIT_BEFORE_SHA" "$@"
      fi
      # It prints the targets before it tells the ledger, so they run even if the ledger is away.
      targets=$(infraledger stack discover --json --expect "$@") || [ -n "$targets" ]
      printf '%s' "$targets" | python3 -I -c 'if True:
        import json, os, sys
        is_plan, jobs, stages = bool(os.environ.get("CI_MERGE_REQUEST_IID")), {}, {}
        for target in json.load(sys.stdin)["include"]:
          stage = "plan" if is_plan else "wave-%d" % target["wave"]
          names = {"stack": "INFRALEDGER_STACK", "environment": "INFRALEDGER_ENV", "directory": "INFRALEDGER_FOLDER"}
          names.update(tool="INFRALEDGER_TOOL", args="TF_CLI_ARGS_plan")
          variables = {name: target[key].replace("$", "$$") for key, name in names.items() if target[key]}
          job = {"extends": ".plan" if is_plan else ".apply", "stage": stage, "variables": variables}
          # Without the earlier waves, whose artifacts would be hundreds of downloads.
          jobs["%(environment)s %(stack)s" % target], stages[stage] = {**job, "dependencies": []}, True
        nothing = {"no changes": {"stage": "plan", "script": ["echo No target changed."]}}
        json.dump({"stages": list(stages) or ["plan"], **(jobs or nothing)}, sys.stdout, indent=1)
      ' >infraledger-targets.yml
  artifacts:
    when: always
    paths: [infraledger-receipts, infraledger-spool, infraledger-targets.yml]

.infraledger-plan:
  extends: .infraledger-tool
  script:
    - infraledger_plan
    - |
      if [ -n "${INFRALEDGER_CONFTEST:-}" ]; then
        infraledger_policy
        # 3 is a refusal. The record is then in the spool, which is no reason to stop.
        infraledger_described attach --plan "$plan" --policy "$private/report.json" || [ "$?" = 3 ]
      fi

.infraledger-apply:
  extends: .infraledger-tool
  # A job that waits at the gate holds its group. Set INFRALEDGER_QUEUE in a break-glass's rule, as the example does.
  resource_group: $INFRALEDGER_STACK-$INFRALEDGER_ENV$INFRALEDGER_QUEUE
  script:
    - |
      set -- "--break-glass=${INFRALEDGER_BREAK_GLASS:-}"
      if [ -n "${INFRALEDGER_BREAK_GLASS:-}" ]; then
        set -- "$@" "--authorized-by=${INFRALEDGER_AUTHORIZED_BY:-}" "--incident=${INFRALEDGER_INCIDENT:-}"
      fi
      if infraledger_is_true INFRALEDGER_GATE "${INFRALEDGER_GATE-false}"; then
        set -- "$@" --gate "--wait=${INFRALEDGER_WAIT:-}"
      fi
    - infraledger_plan
    - |
      if [ -n "${INFRALEDGER_CONFTEST:-}" ]; then
        infraledger_policy
        set -- "$@" --policy "$private/report.json"
      fi
    - |
      if [ -z "$plan" ]; then
        # The gate reads the plan's text. The apply plans again, and needs the same flags.
        set -- "$@" --plan "$private/plan.txt"
        export TF_CLI_ARGS_apply="${TF_CLI_ARGS_plan:-} ${TF_CLI_ARGS_apply:-}"
      fi
      infraledger_described run "$@" -- "$tool" apply -input=false "${plan:--auto-approve}"

.infraledger-drift:
  extends: .infraledger-tool
  script:
    - infraledger_plan --phase drift

# Last in the pipeline, so that it has every plan and every spool. GITLAB_TOKEN needs the `api` scope.
.infraledger-comment:
  extends: .infraledger
  stage: .post
  when: always
  script:
    - infraledger comment

# Has the spools of the whole pipeline. While it fails the ledger is away: retry it later.
.infraledger-flush:
  extends: .infraledger
  stage: .post
  when: always
  allow_failure: true
  script:
    - infraledger flush
