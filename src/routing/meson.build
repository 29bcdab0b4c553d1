core_sources += files(
        'access-log.c',
        'router.c',
)
