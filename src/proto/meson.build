core_sources += files(
        'coding.c',
        'conditional.c',
        'control.c',
        'date.c',
        'fields.c',
        'mime.c',
        'range.c',
        'request.c',
        'status.c',
        'syntax.c',
        'target.c',
)
