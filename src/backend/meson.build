core_sources += files(
        'closed-folders.c',
        'exchange.c',
        'file-response.c',
        'files.c',
        'locate.c',
        'lookups.c',
        'pump.c',
        'route-response.c',
        'scripts.c',
        'stock.c',
        'upstream.c',
        'warn-once.c',
)
