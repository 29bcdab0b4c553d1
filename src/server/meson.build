core_sources += files(
        'app-record.c',
        'control.c',
        'drain.c',
        'driver.c',
        'generation.c',
        'lifecycle.c',
        'options.c',
        'probe.c',
        'reload.c',
        'report.c',
        'server.c',
        'state.c',
)
