core_sources += files(
        'app.c',
        'instance.c',
        'launch.c',
        'life.c',
        'link.c',
        'output.c',
        'private.c',
        'run.c',
)
