cli_sources += files(
        'account.c',
        'hints.c',
        'paths.c',
        'procfs.c',
        'readable.c',
        'sandbox.c',
        'selinux.c',
        'untrusted.c',
)
