cli_sources += files(
        'bus.c',
        'inherit.c',
        'journal.c',
        'lease-client.c',
        'streams.c',
        'timers.c',
        'transient.c',
        'unit-claims.c',
        'unit-facts.c',
        'unit-text.c',
)
