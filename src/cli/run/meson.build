cli_sources += files(
        'child.c',
        'control-stub.c',
        'run.c',
        'store.c',
        'supervisor.c',
)
