cli_sources += files(
        'bus.c',
        'inherit.c',
        'journal.c',
        'streams.c',
        'timers.c',
        'transient.c',
        'unit-text.c',
)
