core_sources += files(
        'address.c',
        'buffer.c',
        'error.c',
        'filesystem.c',
        'json.c',
        'log.c',
        'suggest.c',
        'value.c',
)
