cli_sources += files(
        'build.c',
        'deploy.c',
        'detach.c',
        'first.c',
        'piped.c',
)
