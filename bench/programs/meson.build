# Only bench/run asks for these.
alias_target('bench-programs',
        executable('first-byte', 'first-byte.c', build_by_default: false),
        executable('handler', 'handler.c', dependencies: liblull, build_by_default: false),
        executable('upstream', 'upstream.c', build_by_default: false))
