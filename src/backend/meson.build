core_sources += files(
        'exchange.c',
        'files.c',
        'locate.c',
        'pump.c',
        'scripts.c',
        'upstream.c',
)
