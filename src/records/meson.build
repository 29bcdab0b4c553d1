core_sources += files(
        'comparison.c',
        'records.c',
        'release.c',
)
