cli_sources += files(
        'expression.c',
        'htaccess.c',
        'php.c',
        'survey.c',
        'walk.c',
)
