core_sources += files(
        'beneath.c',
        'loop.c',
)
