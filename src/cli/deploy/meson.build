cli_sources += files(
        'build.c',
        'deploy.c',
        'piped.c',
)
