# shellcheck shell=bash
# Completion for coretally. Commands and flags come from the program's own help.

# Offers the lines of standard input that start with $1. They are never evaluated, since users
# choose the names of jobs and applications.
_coretally_offer() {
    local line quoted
    while IFS= read -r line; do
        printf -v quoted %q "$line"
        [[ $quoted == "$1"* ]] && COMPREPLY+=("$quoted")
    done
}

# The values of one member in each row of a list, but none that JSON had to escape.
_coretally_names() {
    "${@:2}" --json 2>/dev/null | sed -n "s/^      \"$1\": \"\\([^\\\\]*\\)\",\$/\\1/p"
}

_coretally() {
    local program=${1/#\~\//$HOME/} word=$2 previous=$3 command='' operands=0 help='' i
    local -a ask=("$program")
    COMPREPLY=()
    for ((i = 1; i < COMP_CWORD; i++)); do
        case ${COMP_WORDS[i]} in
        --socket) ask+=(--socket "${COMP_WORDS[++i]}") ;;
        --)
            ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$word")
            return
            ;;
        -*) [[ $help == *" ${COMP_WORDS[i]} "[A-Z]* ]] && ((++i)) ;;
        *)
            if [[ $command ]]; then
                # Each action of `model` has flags of its own.
                ((operands++ == 0)) && [[ $command == model ]] &&
                    help=$("$program" model "${COMP_WORDS[i]}" --help 2>/dev/null)
            else
                command=${COMP_WORDS[i]}
                help=$("$program" "$command" --help 2>/dev/null)
            fi
            ;;
        esac
    done
    [[ $command && $command != help ]] || help=$("$program" --help)

    if [[ $previous == --app && $command != run ]]; then
        _coretally_offer "$word" < <(_coretally_names app "${ask[@]}" apps)
    elif [[ $previous == --state && $command == jobs ]]; then
        _coretally_offer "$word" <<<$'running\nfinished\nlost'
    elif [[ $previous == --outcome ]]; then
        _coretally_offer "$word" < <(printf '%s\n' completed failed out_of_memory timeout cancelled requeued killed)
    elif [[ $previous == --sort ]]; then
        _coretally_offer "$word" < <(sed -n 's/.*--sort KEY//p' <<<"$help" | grep -oE '[a-z_]{2,}' | grep -vx or)
    elif [[ $previous == --by && $command == report ]]; then
        _coretally_offer "$word" <<<$'account\npartition\nuser\napp\nnode'
    elif [[ $previous == --by && $command == waste ]]; then
        _coretally_offer "$word" <<<$'core_hours\ngpu_hours\nenergy'
    elif [[ $previous == --user ]]; then
        _coretally_offer "$word" < <(compgen -u)
    elif [[ $previous == -* && $help == *" $previous "[A-Z]* ]]; then
        return
    elif [[ $word == -* ]]; then
        _coretally_offer "$word" < <(grep -oE -- '--[a-z][a-z-]*' <<<"${help##*Flags:}" | sort -u)
    elif ((operands == 0)); then
        case $command in
        '' | help) _coretally_offer "$word" < <(sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p' <<<"$help") ;;
        job | threads | profile | compare) _coretally_offer "$word" < <(_coretally_names id "${ask[@]}" jobs) ;;
        app | scaling) _coretally_offer "$word" < <(_coretally_names app "${ask[@]}" apps) ;;
        run) mapfile -t COMPREPLY < <(compgen -c -- "$word") ;;
        *) _coretally_offer "$word" < <(sed -n \
            "s/^\\(Usage:\\)\\? *coretally $command \\([a-z][a-z-]*\\).*/\\2/p" <<<"$help" | sort -u) ;;
        esac
    fi
}

complete -o default -F _coretally coretally
