core_sources += files(
        'loop.c',
)
