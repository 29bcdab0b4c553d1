cli_sources += files(
        'holding.c',
        'lease.c',
)
