cli_sources += files(
        'container.c',
        'keeper.c',
        'launch.c',
        'network.c',
        'signals.c',
        'stand-in.c',
        'volumes.c',
)
