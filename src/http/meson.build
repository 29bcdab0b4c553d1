core_sources += files(
        'connection.c',
        'crowding.c',
        'daemon.c',
        'direct.c',
        'drain.c',
        'library.c',
        'parking.c',
        'parsers.c',
        'read-ahead.c',
        'request.c',
        'response.c',
)
