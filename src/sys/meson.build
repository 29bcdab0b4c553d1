core_sources += files(
        'beneath.c',
        'ledger.c',
        'listener.c',
        'loop.c',
        'notify.c',
        'peer.c',
        'process.c',
        'sockets.c',
        'spawn.c',
        'spool.c',
)
