cli_sources += files(
        'options.c',
        'pool.c',
        'progress.c',
        'template.c',
        'terminal.c',
        'tool.c',
)
