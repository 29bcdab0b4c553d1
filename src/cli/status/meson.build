cli_sources += files(
        'json-form.c',
        'status.c',
        'text-form.c',
)
