cli_sources += files(
        'access.c',
        'doctor.c',
        'leases.c',
        'network.c',
        'selinux.c',
        'service.c',
        'site.c',
        'units.c',
)
