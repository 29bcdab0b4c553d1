core_sources += files(
        'exchange.c',
        'files.c',
        'locate.c',
        'pump.c',
        'route-response.c',
        'scripts.c',
        'upstream.c',
        'warn-once.c',
)
