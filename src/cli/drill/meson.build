cli_sources += files(
        'client.c',
        'detector.c',
        'drill.c',
        'html-report.c',
        'options.c',
        'record.c',
        'report.c',
        'traffic.c',
)
