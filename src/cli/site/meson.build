cli_sources += files(
        'expression.c',
        'htaccess.c',
        'php.c',
        'rewrite.c',
        'survey.c',
        'walk.c',
)
