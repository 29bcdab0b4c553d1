cli_sources += files(
        'account.c',
        'archive.c',
        'hints.c',
        'lock.c',
        'paths.c',
        'procfs.c',
        'readable.c',
        'sandbox.c',
        'selinux.c',
        'tree.c',
        'untrusted.c',
)
