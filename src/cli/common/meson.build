cli_sources += files(
        'batch.c',
        'options.c',
        'pool.c',
        'progress.c',
        'template.c',
        'terminal.c',
        'tool.c',
)
