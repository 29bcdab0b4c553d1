core_sources += files(
        'beneath.c',
        'listener.c',
        'loop.c',
        'sockets.c',
)
