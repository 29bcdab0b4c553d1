core_sources += files(
        'records.c',
        'release.c',
)
