cli_sources += files(
        'ask.c',
        'choice.c',
        'client.c',
        'enter.c',
        'inspect.c',
        'probe.c',
        'secrets.c',
        'shorthand.c',
        'state.c',
)
