core_sources += files(
        'access-log.c',
        'admission.c',
        'guard.c',
        'router.c',
        'waiting-page.c',
)
