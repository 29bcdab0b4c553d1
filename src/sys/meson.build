core_sources += files(
        'beneath.c',
        'listener.c',
        'loop.c',
        'notify.c',
        'peer.c',
        'process.c',
        'process-tree.c',
        'sockets.c',
        'spawn.c',
        'spool.c',
        'tcp-table.c',
)
