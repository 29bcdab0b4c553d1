# What several verbs ask of the host.
cli_sources += files(
        'account.c',
        'batch.c',
        'journal.c',
        'pool.c',
        'probe.c',
        'procfs.c',
        'sandbox.c',
)
