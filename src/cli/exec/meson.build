cli_sources += files(
        'enter.c',
        'exec.c',
        'inherit.c',
        'job.c',
        'streams.c',
        'timers.c',
        'transient.c',
)
