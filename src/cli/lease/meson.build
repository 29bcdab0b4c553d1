cli_sources += files(
        'claims.c',
        'holding.c',
        'lease.c',
)
