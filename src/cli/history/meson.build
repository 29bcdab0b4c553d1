cli_sources += files(
        'agents.c',
        'causes.c',
        'history.c',
        'json-form.c',
        'text-form.c',
        'wakes.c',
)
