cli_sources += files(
        'account.c',
        'batch.c',
        'hints.c',
        'inspect.c',
        'journal.c',
        'pool.c',
        'probe.c',
        'procfs.c',
        'sandbox.c',
        'tool.c',
        'unit-text.c',
)
