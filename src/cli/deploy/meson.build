cli_sources += files(
        'build.c',
        'deploy.c',
        'link.c',
        'piped.c',
)
