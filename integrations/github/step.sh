#!/usr/bin/env bash
# The GitHub Action's main step. The client is the one beside this file, so nothing is fetched from the ledger.
set -eo pipefail

say() { printf 'infraledger: %s\n' "$1" >&2; }
stop() { say "$2"; exit "$1"; }
is_blank() { [[ -z ${1//[[:space:]]/} ]]; }
set_unless_blank() { is_blank "$2" || export "$1=$2"; }

is_true() {
    case $2 in
        true | True | TRUE) return 0 ;;
        false | False | FALSE) return 1 ;;
        *) stop 2 "“$1” must be true or false." ;;
    esac
}

# Adds the flag $1 to `flags`, once for each line of $2.
add_flags() {
    local value
    while read -r value; do
        is_blank "$value" || flags+=("$1=${value%$'\r'}")
    done <<<"$2"
}

# Isolated, so that no file in the checkout can stand in for a module.
client=(python3 -I -c '
import runpy, sys
sys.path.insert(0, sys.argv.pop(1))
runpy.run_module("infraledger", run_name="__main__")' "$GITHUB_ACTION_PATH")

has_client() { "${client[@]}" --version >/dev/null 2>&1; }
need_client() { has_client || stop 4 "This step needs Python 3.9 or later, as python3."; }
is_spooled() { compgen -G "$INFRALEDGER_SPOOL/*.$1" >/dev/null; }

settle() {
    set_unless_blank INFRALEDGER_URL "$INPUT_URL"
    set_unless_blank INFRALEDGER_TOKEN "$INPUT_TOKEN"
    set_unless_blank INFRALEDGER_STACK "$INPUT_STACK"
    set_unless_blank INFRALEDGER_ENV "$INPUT_ENVIRONMENT"
    set_unless_blank INFRALEDGER_FORGE_TOKEN "${INFRALEDGER_FORGE_TOKEN:-$INPUT_GITHUB_TOKEN}"
    unset INPUT_TOKEN INPUT_GITHUB_TOKEN
    tool=${INPUT_TOOL:-$(command -v tofu >/dev/null && echo tofu || echo terraform)}
    plan=${INPUT_PLAN:-tfplan}
    [[ $plan != -* ]] || plan=./$plan

    # Only these paths are uploaded. They lie outside the checkout, so no plan can end up in them.
    suffix=$GITHUB_RUN_ATTEMPT-$(od -An -N6 -tx1 /dev/urandom | tr -d ' \n')
    export INFRALEDGER_SPOOL=$RUNNER_TEMP/infraledger/spool INFRALEDGER_RECEIPTS=$RUNNER_TEMP/infraledger/$suffix
    local marker=$RUNNER_TEMP/infraledger-undelivered.txt
    echo "This run has records that the ledger lacks. The action's flush step sends them." >"$marker"
    printf '%s\n' "suffix=$suffix" "spool=$INFRALEDGER_SPOOL" "receipts=$INFRALEDGER_RECEIPTS" "marker=$marker" \
        >>"$GITHUB_OUTPUT"
}

# The wrappers of setup-terraform and setup-opentofu copy all output into the step's outputs, and the client reads
# the whole plan and state. So the real programs go first on PATH.
bypass_wrappers() {
    local real folder=$RUNNER_TEMP/infraledger-bin
    for real in ${TERRAFORM_CLI_PATH:+"$TERRAFORM_CLI_PATH/terraform"} ${TOFU_CLI_PATH:+"$TOFU_CLI_PATH/tofu"}; do
        if [[ $(command -v "${real##*/}") == "$real" && -x $real-bin ]]; then
            mkdir -p "$folder"
            ln -sf "$real-bin" "$folder/${real##*/}"
            PATH=$folder:$PATH
        fi
    done
}

add_description_flags() {
    add_flags --volatile "$INPUT_VOLATILE"
    add_flags --source "$INPUT_SOURCE"
    add_flags --label "$INPUT_LABEL"
    add_flags --depends-on "$INPUT_DEPENDS_ON"
    add_flags --rollback-of "$INPUT_ROLLBACK_OF"
    add_flags --promotes "$INPUT_PROMOTES"
}

has_saved_plan() { is_true saved-plan "$INPUT_SAVED_PLAN"; }

# What an earlier step of this job could not send.
catch_up() {
    if is_spooled json; then "${client[@]}" flush --timeout "${INFRALEDGER_TIMEOUT:-5}" || true; fi
}

insist_on_policy_results() {
    if is_spooled attachments.json; then
        stop 4 "The ledger lacks this job's policy results, so the gate stays closed."
    fi
}

# Replaces this shell with a command, run under the client with `flags`.
record() {
    add_description_flags
    if has_client; then exec "${client[@]}" run "${flags[@]}" -- "$@"; fi
    say "warning: This run is not recorded, because the runner has no Python 3.9 or later."
    exec "$@"
}

# The tool splits these itself, with no shell.
pass_args_to() {
    local name=TF_CLI_ARGS_$1
    set_unless_blank "$name" "${!name} $INPUT_ARGS"
}

# With no saved plan, the file holds the plan's text, for the gate.
plan_into() {
    pass_args_to plan
    if has_saved_plan; then record "$tool" plan -input=false "-out=$1"; fi
    exec > >(tee "$1")
    record "$tool" plan -input=false -no-color
}

step_discover() {
    need_client
    exec python3 -I "$GITHUB_ACTION_PATH/integrations/github/discover_targets.py" "${client[@]}"
}

step_plan() { plan_into "$plan"; }

step_drift() {
    flags+=(--phase drift)
    plan_into "$RUNNER_TEMP/drift-$suffix.tfplan"
}

step_policy() {
    local status=0
    has_saved_plan || stop 2 "There is no saved plan to attach to. Give “policy” and “cost” to the apply step."
    add_flags --policy "$INPUT_POLICY"
    add_flags --cost "$INPUT_COST"
    add_flags --volatile "$INPUT_VOLATILE"
    pass_args_to show
    has_client || stop 0 "warning: The results are not recorded, because the runner has no Python 3.9 or later."
    "${client[@]}" attach "--plan=$plan" "${flags[@]}" || status=$?
    [[ $status == 3 ]] || exit "$status"  # a refused record is in the spool, and is no reason to stop
}

step_comment() {
    need_client
    [[ $GITHUB_EVENT_NAME == push ]] || insist_on_policy_results
    exec "${client[@]}" comment
}

step_gate() {
    pass_args_to show
    need_client
    insist_on_policy_results
    add_description_flags
    exec "${client[@]}" gate "--plan=$plan" "--wait=$INPUT_WAIT" "${flags[@]}"
}

step_apply() {
    flags+=("--break-glass=$INPUT_BREAK_GLASS")
    if ! is_blank "$INPUT_BREAK_GLASS"; then
        add_flags --authorized-by "$INPUT_AUTHORIZED_BY"
        add_flags --incident "$INPUT_INCIDENT"
    fi
    if is_true gate "$INPUT_GATE"; then
        flags+=(--gate "--wait=$INPUT_WAIT")
        need_client
        if is_blank "$INPUT_BREAK_GLASS"; then insist_on_policy_results; fi
    else
        is_blank "$INPUT_WAIT" || stop 2 "“wait” waits for the gate. Set “gate: true” too."
    fi
    add_flags --policy "$INPUT_POLICY"
    add_flags --cost "$INPUT_COST"
    pass_args_to apply
    if has_saved_plan; then record "$tool" apply -input=false "$plan"; fi
    [[ ! -f $plan ]] || flags+=("--plan=$plan")
    record "$tool" apply -input=false -auto-approve
}

step_doctor() {
    need_client
    exec "${client[@]}" doctor
}

step_flush() {
    need_client
    exec python3 -I "$GITHUB_ACTION_PATH/integrations/github/flush_artifacts.py" "${client[@]}"
}

case $INPUT_STEP in
    discover | plan | policy | comment | gate | apply | drift | flush | doctor) ;;
    *) stop 2 "“step” must be discover, plan, policy, comment, gate, apply, drift, flush or doctor." ;;
esac
flags=()
settle
if [[ $INPUT_STEP != doctor ]]; then
    bypass_wrappers
    catch_up
fi
"step_$INPUT_STEP"
