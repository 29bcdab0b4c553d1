cli_sources += files(
        'json-form.c',
        'status.c',
        'survey.c',
        'text-form.c',
)
