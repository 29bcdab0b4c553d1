core_sources += files(
        'control.c',
        'date.c',
        'fields.c',
        'request.c',
        'status.c',
        'syntax.c',
        'target.c',
)
