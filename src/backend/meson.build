core_sources += files(
        'files.c',
        'locate.c',
        'scripts.c',
)
