cli_sources += files(
        'child.c',
        'desk.c',
        'run.c',
        'store.c',
        'supervisor.c',
)
