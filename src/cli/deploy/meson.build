cli_sources += files(
        'build.c',
        'deploy.c',
        'first.c',
        'piped.c',
)
