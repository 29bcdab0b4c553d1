cli_sources += files(
        'deploy.c',
        'link.c',
)
