# shellcheck shell=bash
# Completion for lull(1). Verbs and flags are read from its help texts, so the two cannot differ.

# _lull_offer WORD...
_lull_offer() {
        local word
        for word; do
                [[ $word == "$current"* ]] && COMPREPLY+=("$word")
        done
}

# _lull_generate COMPGEN_OPTION
_lull_generate() {
        [[ $1 == -[fd] ]] && compopt -o filenames 2>/dev/null
        mapfile -t COMPREPLY < <(compgen "$1" -- "$current")
}

_lull_offer_verbs() {
        local verbs
        mapfile -t verbs < <("$program" --help 2>/dev/null | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p')
        _lull_offer "${verbs[@]}"
}

_lull_offer_flags() {
        local flags
        mapfile -t flags < <("$program" "$verb" --help 2>/dev/null |
                sed -n 's/^ \+\(-[a-z], \)\?\(--[a-z][a-z-]*\).*/\2/p')
        _lull_offer "${flags[@]}" --help
}

_lull_offer_services() {
        local folder=/etc/lull file
        [[ " ${COMP_WORDS[*]} " == *" --user "* ]] && folder=${XDG_CONFIG_HOME:-$HOME/.config}/lull
        for file in "$folder"/*.conf; do
                [[ -e $file ]] && file=${file##*/} && _lull_offer "${file%.conf}"
        done
}

_lull_offer_flag_names() {
        local names
        mapfile -t names < <("$program" set --help 2>/dev/null | sed -n '/^The proxy/,$s/^ \+--\([a-z][a-z-]*\).*/\1/p')
        _lull_offer "${names[@]}"
}

# Only root's images are of use.
_lull_offer_images() {
        local images
        ((EUID == 0)) || return 0
        mapfile -t images < <(podman images --filter dangling=false --format '{{.Repository}}' 2>/dev/null | sort -u)
        _lull_offer "${images[@]}"
}

_lull_offer_units() {
        local units
        mapfile -t units < <(systemctl list-unit-files --type=service --no-legend 2>/dev/null | cut -d' ' -f1)
        _lull_offer "${units[@]}"
}

# _lull_offer_sections TYPE: the names of the [TYPE NAME] sections of the service that is named first.
_lull_offer_sections() {
        local names scope=()
        [[ " ${COMP_WORDS[*]} " == *" --user "* ]] && scope=(--user)
        mapfile -t names < <("$program" check "${scope[@]}" "$(_lull_first_operand)" --print 2>/dev/null |
                sed -n "s/^\[$1 \(.*\)\]$/\1/p")
        _lull_offer "${names[@]}"
}

# Fails if there is none before the cursor.
_lull_first_operand() {
        local word
        for word in "${COMP_WORDS[@]:2:COMP_CWORD-2}"; do
                [[ $word != -* ]] && echo "$word" && return
        done
        return 1
}

# Fails unless the flag takes a value.
_lull_offer_values() {
        case $1 in
        -o | --body-file | --junit | --output) _lull_generate -f ;;
        -c | --config | --connect | --control | --env-file | --listen | --pidfile | --proxy-file | --report | --socket) _lull_generate -f ;;
        --chdir | --php | --root | --state | --static | --writable) _lull_generate -d ;;
        --cgi | --readable) _lull_generate -f ;;
        --account | --as) _lull_generate -u ;;
        --proxy-group) _lull_generate -g ;;
        --exec) _lull_generate -c ;;
        --action) _lull_offer restart reload idle ;;
        --app) _lull_offer_sections App ;;
        --app-listen) _lull_offer fds stdin path port ;;
        --htaccess) _lull_offer apache ignore ;;
        --log-level) _lull_offer debug info notice warning error ;;
        --method) _lull_offer GET HEAD POST PUT DELETE ;;
        --network) _lull_offer none outbound ;;
        --proxy) _lull_offer nginx apache caddy ;;
        --replace) _lull_offer overlap stop-first ;;
        --undo) _lull_offer_services ;;
        --unset) _lull_offer_flag_names ;;
        --image) _lull_offer_images ;;
        --uses) _lull_offer_services ;;
        --unit | --with) _lull_offer_units ;;
        --allow-call | --env | --host | --memory-max | --nap | --port | --ready-path | --volume | --waiting-page) ;;
        --concurrency | --cycles | --domain | --for | --idle | --max-stall | --path | --since | --time-limit | --timeout | --url) ;;
        -n | --download | --header | --hold | --lines) ;;
        *) return 1 ;;
        esac
        return 0
}

_lull() {
        local program=${1/#\~\//$HOME/} current=$2 previous=$3 verb=${COMP_WORDS[1]}
        COMPREPLY=()

        # bash splits --flag=value into three words.
        [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}
        [[ $current == = ]] && current=

        if ((COMP_CWORD == 1)) && [[ $current == -* ]]; then
                _lull_offer --help --version
        elif ((COMP_CWORD == 1)) || [[ $previous == help && $COMP_CWORD == 2 ]]; then
                _lull_offer_verbs
        elif [[ $previous == -- && $current != */* ]]; then
                _lull_generate -c
        elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
                _lull_generate -f
        elif _lull_offer_values "$previous"; then
                :
        elif [[ $current == -* || $verb == serve || $verb == run ]]; then
                _lull_offer_flags
        elif [[ $verb == job ]] && _lull_first_operand >/dev/null; then
                _lull_offer_sections Job
        elif [[ $verb == build ]] || { [[ $verb == deploy ]] && _lull_first_operand >/dev/null; }; then
                _lull_generate -d
        elif [[ $verb == restore ]] && ! _lull_first_operand >/dev/null; then
                _lull_generate -f
        elif [[ $verb == exec ]] && _lull_first_operand >/dev/null; then
                _lull_offer -- --app --without-units
        elif [[ $verb != new && $verb != help ]]; then
                _lull_offer_services
        fi
        return 0
}

complete -F _lull lull
